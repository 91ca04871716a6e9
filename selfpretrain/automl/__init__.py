"""`selfpretrain fit`: train several models on a labelled file within a time budget, and combine them in an ensemble.

Start with `fit.run_fit`. It measures the data and the device, plans the steps, and executes them one at a time,
planning again after each. A step trains one model with a *learner*. That model is a *member* of the ensemble, which
the manual and the stored files call the *blend*. An *arm* is a member that the verdict compares with the others.

Before training
    fit_request.py    The user's flags, what carries over from an earlier fit, and the output folder
    fit_data.py       Reading and splitting the data
    class_names.py    `--classes`: the names and descriptions of the classes
    from_names.py     The whole fit, while `--classes` has too few labels for the usual one
    frame_files.py    DataFrames in place of files
    reuse.py          `--pretrained`: taking over an earlier pretraining and its split
    planning/         What to train, and for how long. recipes/fit.yaml lists the candidates

Training
    executor.py       The loop: execute a step, add its members to the ensemble, and plan again
    learners/         One module for each kind of model
    inputs.py         What a learner is given
    scripts.py        Running the run_*.py scripts, which train the transformers
    validation.py     The validation rows, on which every choice is made
    ensemble.py       The ensemble, which is saved in best/
    state.py          plan.json, from which a stopped fit resumes
    deadline.py       The clock
    display.py        The plan and the progress line, as the user sees them

After training
    reporting/        Test scores, summary.json, the verdict and report.html
    review/           `selfpretrain review` and `selfpretrain correct`
    upload.py         `selfpretrain push`, for a fit's folder

pretrain.py uses the same parts to pretrain on unlabelled text within a budget. The code that opens a stored fit is in
inference/fits/, and so are `Member`, which a learner returns, and the fitting of ensemble weights.
"""
