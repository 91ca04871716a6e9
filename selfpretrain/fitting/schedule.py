"""The order of a `fit`'s work. The cheap members come first, and each later step is sized by the time that is left."""

import logging
import math
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from selfpretrain.data.task import TaskData
from selfpretrain.errors import CollapseError
from selfpretrain.fitting import sizing
from selfpretrain.fitting.arms import Arms
from selfpretrain.fitting.baseline import Baseline
from selfpretrain.fitting.best import Best, stacking_for
from selfpretrain.fitting.handover import LONGER, STUDENT, better_arm, keep_model
from selfpretrain.fitting.lessons import LINEAR_STUDENT, Lesson, train_linear_student
from selfpretrain.fitting.plan import Plan
from selfpretrain.fitting.published import blend_in, finetune_published
from selfpretrain.fitting.readers import PLAIN_READER, Readers
from selfpretrain.fitting.timing import choose_settings
from selfpretrain.kinds import KINDS
from selfpretrain.members.stacking import ANSWERS, TAGS
from selfpretrain.runs.worker import TimeLimit, Worker

log = logging.getLogger(__name__)

# Shares of the budget. Pretraining gets what the others leave.
LINEAR_SHARE = 0.2  # after which the linear members stop tuning
RUN_SHARE, LONE_RUN_SHARE = 0.09, 0.18  # to finetune once: in a blend, and where the network is all that there is
READER_SHARE, LATER_READERS_SHARE = 0.2, 0.3  # for the first reader, and for questions also for those that follow
TAPT_SHARE = 0.35
ARM_SHARE = 0.06  # further learning rates are tried if they all fit in this
LEAST_PRETRAINING_SHARE, STUDENT_SHARE, CLOSING_SHARE = 0.1, 0.22, 0.01
TEACHING_SHARE = 0.35  # of the student's time, for the blend to label its lesson
CLOSING_SECONDS = 5
RESTARTS = 2  # of a pretraining run that collapses
MOST_IN_FAMILY = 4
LONGER_BY = 1.5  # at least, for a longer run to be worth its time
NEAR_THE_BEST = 0.015  # a run at another learning rate that is this close joins the blend
CAN_PREDICT = "%s can predict from now on, even if you stop it with Ctrl-C."


class Schedule:
    def __init__(self, plan: Plan, worker: Worker, task: TaskData, from_recipe: bool) -> None:
        self.plan, self.task, self.from_recipe = plan, task, from_recipe
        self.arms, recipe = Arms(worker, plan, task), plan.recipe()
        self.train = task.finetuning_rows("train", recipe)
        stacking, self.seed = stacking_for(task, recipe.finetune), recipe.finetune.asked.seed
        self.baseline: Baseline | None = None
        self.best: Best | None = None
        self.readers: Readers | None = None
        if stacking.kind.head != ANSWERS and (plan.blends or not stacking.kind.columns):
            self.baseline = Baseline(plan.folder, task, recipe, stacking)
        if plan.blends:
            validation = task.finetuning_rows("validation", recipe)
            self.best = Best(plan.folder, task, stacking, self.train, validation, bool(recipe.finetune.class_weights))
        if self.best and stacking.kind.head in (TAGS, ANSWERS) and recipe.finetune.reader_steps != 0:
            self.readers = Readers(plan, self.best, self.train)
        self.lesson = Lesson(task, self.train, self.seed)
        self.run_seconds = 0.0  # of one finetuning run
        self.wanted_steps = 0  # of one, if the clock gave it fewer

    def run(self) -> dict[str, Any]:
        """Returns the arms."""
        cheap = self.start()
        if self.readers and self.readers.answers_questions:
            cheap |= self.readers.arm(PLAIN_READER, PLAIN_READER, self.plan.share(READER_SHARE), self.seed)
            log.info(CAN_PREDICT, self.plan.folder)
        cheap |= self.from_outside()
        random = self.from_random()
        self.join(random["run"], "random")
        self.pretrain()
        arms = {"self": self.from_pretrained(), "random": random, **cheap}
        if not (self.plan.folder / "model").is_dir():  # until the student is ready
            keep_model(self.plan.folder, arms[better_arm(arms)]["run"])
        if self.best:
            self.gather_family(self.best, better_arm(arms), arms[better_arm(arms)])
        if self.best and self.readers:
            arms |= self.readers.arms_after_pretraining(self.seed, self.seconds_before_closing)
        elif self.best:
            self.more_seeds(self.best, better_arm(arms), arms[better_arm(arms)])
            self.train_longer(self.best, better_arm(arms), arms[better_arm(arms)])
            self.teach_student(self.best, arms[better_arm(arms)])
        return arms

    def start(self) -> dict[str, Any]:
        """The linear members train on one core, while the worker makes its vocabulary on the others."""
        plan, helper, settings = self.plan, ThreadPoolExecutor(1), None
        plan.announce("The cheap members, and the vocabulary" if self.baseline else "The vocabulary")
        if plan.budget and "pretrain.max_steps" not in plan.settings:
            settings = helper.submit(choose_settings, plan, self.arms.worker, self.task, self.from_recipe)
        helper.shutdown(wait=False)
        if self.baseline and self.best:
            for folder in self.baseline.members(time.monotonic() + plan.share(LINEAR_SHARE)):
                self.best.add_scored(folder)
                plan.best_score = self.best.score
                log.info("%s: validation %.1f", folder.name, 100 * self.best.candidates[folder.name].score)
            log.info(CAN_PREDICT, plan.folder)
        linear = {self.baseline.name: self.baseline.arm()} if self.baseline else {}
        if settings:
            plan.decide(settings.result() | plan.settings)
        return linear

    def limit(self, stage: str, seconds: float, least_share: float = 0) -> TimeLimit | None:
        has_limit = self.plan.sets_length_of(stage)
        return TimeLimit(time.time() + seconds, self.plan.share(least_share)) if has_limit else None

    def closing_seconds(self, networks: int) -> float:
        """To score so many networks on the test rows, and to write the report."""
        scoring = (
            self.best.seconds_to_apply(len(self.task.splits["test"]), networks) if self.best else self.run_seconds / 4
        )
        return CLOSING_SECONDS + self.plan.share(CLOSING_SHARE) + scoring

    def seconds_before_closing(self) -> float:
        return self.plan.left - self.closing_seconds(len(self.best.networks) + 1 if self.best else 1)

    def join(self, run: str, family: str) -> None:
        if self.best:
            self.best.add_network(self.plan.folder / run, family)
            self.plan.best_score = self.best.score

    def from_outside(self) -> dict[str, Any]:
        """The arm `tapt`, if `--pretrained` named a published encoder that was further pretrained."""
        if not (start := self.plan.recipe().finetune.tapt_run) or not self.best:
            return {}
        seconds = self.plan.share(TAPT_SHARE)
        arm = finetune_published("tapt", start, self.arms, self.limit("finetune", seconds, TAPT_SHARE / 2))
        blend_in(self.plan.folder / arm["run"], self.best)
        self.plan.best_score = self.best.score
        return {"tapt": arm}

    def from_random(self) -> dict[str, Any]:
        """Its first run shows how many steps and how many rates each arm can have."""
        plan, settings, flags = self.plan, self.plan.recipe().finetune, ("--init", "random")
        is_given = {"finetune.learning_rate", "finetune.learning_rates"} & {*plan.flags, *plan.settings}
        chooses_rates = bool(plan.budget and not is_given)
        steps = settings.asked.num_train_epochs * math.ceil(len(self.train) / settings.batch_size)

        def rates_for(factors: tuple[float, ...]) -> list[float]:
            return sizing.learning_rates(settings.asked.learning_rate, factors, steps)

        rate = sizing.rates_from_random(rates_for((1,)) if chooses_rates else self.arms.rates, settings)[0]
        share = KINDS[self.task.kind].run_share or RUN_SHARE if self.best else LONE_RUN_SHARE
        share *= 2 if settings.pretrained else 1  # of the time that pretraining would have had
        first = self.arms.try_rate("random", rate, *flags, limit=self.limit("finetune", 0, share)) or {}
        # A resumed run counts only its last sitting, but one that the clock shortened has had its whole share.
        was_shortened = plan.budget and first.get("steps", 0) < first.get("planned_steps", 0)
        seconds = max(first.get("seconds", 0), plan.share(share) if was_shortened else 0)
        self.wanted_steps = first["planned_steps"] if was_shortened else 0
        if chooses_rates:
            factors = sizing.rate_factors(seconds, plan.share(ARM_SHARE if self.best else LONE_RUN_SHARE))
            plan.decide({"finetune.learning_rates": rates_for(factors)})
        if "revised_ends" in first and not plan.settings.get("finetune.revised_ends"):
            plan.decide({"finetune.revised_ends": first["revised_ends"]})
        rates = sizing.rates_from_random(self.arms.rates, settings)
        limit = self.limit("finetune", plan.left / 3, RUN_SHARE / 3)
        arm = self.arms.finetune("random", *flags, rates=rates, limit=limit)
        self.run_seconds = seconds or arm["seconds"]
        return arm

    def student_is_worth(self, seconds: float) -> bool:
        """It needs time to see about twice as many rows as there are labels, or it only repeats the finetuning."""
        if not (self.best and self.best.seconds_to_apply(1)) or self.plan.recipe().finetune.student_rows == 0:
            return False
        if "soft_targets" not in KINDS[self.task.kind].keys:
            return False
        return seconds > max(self.best.seconds_to_apply(8 * len(self.train)), CLOSING_SECONDS)

    def student_seconds(self) -> float:
        """To set aside: its share of the budget, or less if it will run out of texts."""
        share = self.plan.share(STUDENT_SHARE)
        if not (self.plan.budget and self.best and self.student_is_worth(share)):
            return 0
        return sizing.student_seconds(self.best.seconds_to_apply(self.lesson.most_rows), share)

    def longer_is_worth(self, seconds: float) -> bool:
        """With too many labels for a student, the time is better spent on the epochs that the arms went without."""
        if not (self.best and self.wanted_steps) or self.student_is_worth(self.plan.share(STUDENT_SHARE)):
            return False
        return seconds > LONGER_BY * self.run_seconds

    def pretrain(self) -> None:
        """A run that collapses is stopped early, and started again at a lower rate in the time that is left."""
        plan, runs = self.plan, len(self.arms.rates)
        share = plan.share(STUDENT_SHARE) if plan.budget else 0
        last_run = share if self.longer_is_worth(share) else self.student_seconds()
        if self.readers and plan.budget:
            last_run = plan.share(LATER_READERS_SHARE if self.readers.answers_questions else READER_SHARE)
        joining = self.best.seconds_to_apply(len(self.best.validation), runs) if self.best else 0
        later = runs * self.run_seconds + joining + last_run + self.closing_seconds(runs + bool(last_run))
        while True:
            settings, limit = plan.recipe().pretrain, self.limit("pretrain", plan.left - later, LEAST_PRETRAINING_SHARE)
            flags = ["--stop_on_collapse"] * (len(plan.notes) < RESTARTS)
            try:
                result = self.arms.pretrain(*flags, limit=limit)
                return plan.decide(
                    {"pretrain.revised_ends": result["revised_ends"]} if "revised_ends" in result else {}
                )
            except CollapseError:
                if len(plan.notes) == RESTARTS:
                    raise
            rate = settings.asked.learning_rate
            plan.repairs["pretrain.learning_rate"] = lower = sizing.lower_rate(rate)
            plan.notes.append(f"Pretraining collapsed at learning rate {rate:g}, and was started again at {lower:g}.")
            log.warning(plan.notes[-1])
            shutil.rmtree(plan.folder / "pretrain")
            plan.save()

    def start_of(self, arm: str) -> tuple[object, ...]:
        return ("--init", "random") if arm == "random" else ("--model_name_or_path", self.plan.folder / "pretrain")

    def from_pretrained(self) -> dict[str, Any]:
        rates = self.arms.rates
        limit = self.limit("finetune", self.plan.left - self.closing_seconds(len(rates)), RUN_SHARE / 3)
        return self.arms.finetune("self", *self.start_of("self"), rates=rates, limit=limit)

    def gather_family(self, best: Best, name: str, arm: dict[str, Any]) -> None:
        """The better arm's good runs join the blend."""
        top = max(arm["validation"].values())
        runs = [f"{name}-{rate}" for rate, score in arm["validation"].items() if score >= top - NEAR_THE_BEST]
        best.candidates = {key: own for key, own in best.candidates.items() if not own.is_network}
        for run in runs:
            self.join(run, name)

    def more_seeds(self, best: Best, name: str, arm: dict[str, Any]) -> None:
        """Of the better arm's best run, if there is time."""
        plan, runs = self.plan, [own for own in best.candidates.values() if own.is_network]
        if plan.budget and plan.recipe().finetune.extra_seeds is None:
            spare = plan.left - self.closing_seconds(len(runs) + 1)
            if self.longer_is_worth(spare):
                plan.decide({"finetune.longer_ends": [0, self.wanted_steps], "finetune.extra_seeds": 0})
                return
            spare -= self.student_seconds()
            each = self.run_seconds + best.seconds_to_apply(len(best.validation) + len(self.task.splits["test"]))
            plan.decide({"finetune.extra_seeds": max(0, min(MOST_IN_FAMILY - len(runs), int(spare / each)))})
        settings = plan.recipe().finetune
        for done in range(settings.extra_seeds or 0):
            seed, seconds = settings.asked.seed + 1 + done, plan.left - self.closing_seconds(len(best.networks) + 1)
            is_ours = "finetune.extra_seeds" not in plan.flags
            if is_ours and seconds < self.run_seconds and not self.arms.finished(f"seed-{seed}"):
                plan.decide({"finetune.extra_seeds": done})  # the machine has grown busier
                break
            flags = (*self.start_of(name), "--learning_rate", arm["learning_rate"], "--seed", seed, "--do_train")
            title = f"Finetuning: {name}, seed {seed}"
            if self.arms.try_run(f"seed-{seed}", title, *flags, limit=self.limit("finetune", seconds)):
                self.join(f"seed-{seed}", name)

    def train_longer(self, best: Best, name: str, arm: dict[str, Any]) -> None:
        if not (ends := self.plan.recipe().finetune.longer_ends):
            return
        flags = (*self.start_of(name), "--learning_rate", arm["learning_rate"], "--revised_ends", *ends)
        limit = self.limit("finetune", self.seconds_for_one_more(best))
        if result := self.arms.try_run(LONGER, f"Finetuning: {name}, for longer", *flags, limit=limit):
            self.plan.decide({"finetune.longer_ends": result["revised_ends"]})
            self.join(LONGER, LONGER)

    def seconds_for_one_more(self, best: Best) -> float:
        """To train a network, and still blend it in and report on time."""
        joining = best.seconds_to_apply(len(best.validation))
        return self.plan.left - joining - self.closing_seconds(len(best.networks) + 1)

    def teach_student(self, best: Best, arm: dict[str, Any]) -> None:
        """The arm's best run goes on to learn from the blend."""
        plan, settings = self.plan, self.plan.recipe().finetune
        rows, deadline = settings.student_rows, float("inf")

        if plan.budget and rows is None:
            rows = self.lesson.most_rows if self.student_is_worth(self.seconds_for_one_more(best)) else 0
            deadline = time.monotonic() + TEACHING_SHARE * self.seconds_for_one_more(best)
        if not rows or "soft_targets" not in KINDS[self.task.kind].keys:
            plan.decide({"finetune.student_rows": 0})
            return
        with tempfile.TemporaryDirectory() as scratch:  # the lesson is the user's text, so it is not kept
            file = Path(scratch, "lesson.parquet")
            if not self.arms.finished(STUDENT):
                # Another machine would round the lesson differently, and its checkpoint would then be refused.
                shutil.rmtree(plan.folder / STUDENT, ignore_errors=True)
                plan.announce("Labelling texts with the blend")
                texts, logits = self.lesson.taught_by(best, rows, deadline)
                plan.decide({"finetune.student_rows": len(texts)})
                self.lesson.write(file, texts, logits)
                if self.lesson.is_self_training and self.task.kind == "classification":
                    train_linear_student(plan.folder / LINEAR_STUDENT, best, texts, logits)
            flags = ("--model_name_or_path", plan.folder / arm["run"], "--soft_targets", file)
            own = self.lesson.flags(settings, arm["learning_rate"])
            limit = TimeLimit(time.time() + self.seconds_for_one_more(best)) if plan.budget else None
            result = self.arms.try_run(STUDENT, "Teaching the student", *flags, *own, limit=limit)
        if (plan.folder / LINEAR_STUDENT).is_dir():
            best.add_scored(plan.folder / LINEAR_STUDENT)
        if result:
            plan.decide({"finetune.student_ends": result.get("revised_ends")})
            self.join(STUDENT, STUDENT)
