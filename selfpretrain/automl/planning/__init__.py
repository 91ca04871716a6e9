"""Decide what a fit trains in its time. In the order in which they are used:

measuring.py      Measures the data and the device, once
facts.py          Holds those measurements, and estimates seconds from them
encoders.py       Finds the published encoders that suit the task
setup.py          Makes the choices that hold for the whole fit
sizing.py         Chooses the size, batches and steps of our own encoder
portfolio.py      Reads the candidates from recipes/fit.yaml
planner.py        Turns the candidates into steps, again after each step
time_sharing.py   Divides the seconds among them
"""
