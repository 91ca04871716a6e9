import numpy as np
import pytest
from samples import ONE_STEP, largest_gap, question_rows, run, write
from transformers import BertTokenizer

from selfpretrain.models.small_corpus.cloze_questions import ClozeQuestions

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES = [*SPECIAL, ".", "##s", *(f"w{number}" for number in range(400))]
CLS, SEP, MASK, STOP, PLURAL, FIRST_WORD = range(2, 8)


def ask(passages, max_length=64):
    tokenizer = BertTokenizer({piece: index for index, piece in enumerate(PIECES)})
    cloze = ClozeQuestions(tokenizer, np.ones(len(PIECES)), max_length)
    ids = np.zeros((len(passages), cloze.width(max(map(len, passages)) + 2)), int)
    for row, passage in zip(ids, passages, strict=True):
        row[: len(passage) + 2] = [CLS, *passage, SEP]
    rows = {"input_ids": ids, "attention_mask": (ids > 0).astype(int), "token_type_ids": 0 * ids}
    return cloze(rows, list(range(len(passages))))


def test_an_answer_is_whole_words_and_its_question_is_mostly_of_its_sentence():
    sentences = [[*range(start, start + 5), PLURAL, *range(start + 5, start + 10), STOP] for start in (10, 30, 50)]
    passage = [token for sentence in sentences for token in sentence]
    rows, answers = ask([passage] * 300)
    from_its_sentence, from_elsewhere = 0, 0
    for ids, segments, (first, last) in zip(rows["input_ids"], rows["token_type_ids"], answers, strict=True):
        assert ids[segments == 1].tolist() == [*passage, SEP] and ids[1] == MASK
        assert ids[first] >= FIRST_WORD and ids[last + 1] != PLURAL and STOP not in ids[first : last + 1]
        [sentence] = [sentence for sentence in sentences if ids[first] in sentence]
        question = ids[2 : segments.argmax() - 1]
        from_its_sentence += np.isin(question, sentence).sum()
        from_elsewhere += np.isin(question, list(set(passage) - set(sentence))).sum()
    assert from_its_sentence > 3 * from_elsewhere > 0 and len(set(map(tuple, answers))) > 100


def test_a_long_passage_is_cropped_and_one_without_words_has_no_answer():
    rows, answers = ask([list(range(10, 72)), [STOP, STOP]])
    assert rows["input_ids"].shape == (2, 64) and 45 < rows["attention_mask"][0].sum() <= 64
    assert answers[0, 0] > 0 and answers[1].tolist() == [-100, -100]


def test_questions_are_pretrained_by_cloze_with_the_same_update_in_any_number_of_passes():
    flags = ["--train_file", write("qa.jsonl", question_rows(8)), *ONE_STEP, "--validation_size", 0]
    whole = run("pretrain_mlm", *flags, "--learning_rate", 0.1, "--output_dir", "whole")
    parts = run(
        "pretrain_mlm", *flags, "--learning_rate", 0.1, "--output_dir", "parts", "--per_device_train_batch_size", 2
    )
    assert parts["history"][0]["cloze_loss"] == pytest.approx(whole["history"][0]["cloze_loss"], rel=1e-5)
    assert 1 < whole["history"][0]["cloze_loss"] < 8 and largest_gap("whole", "parts") < 1e-5
