"""What the members of a `fit` share: the table, the scheduler, the plan, the sizing and the blend."""
