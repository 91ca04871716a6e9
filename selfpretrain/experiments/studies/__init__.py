"""The papers' tables and figures: a study is a grid of ordinary script commands, and a report on their results."""
