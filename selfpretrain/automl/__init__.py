"""`fit`: measure the data and the device, plan the steps, and execute them within a time budget."""
