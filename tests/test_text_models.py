"""The text components on real transcripts, Mengzi's tokenizer and real pretrained models."""

import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from small_chinese_model import train

from neurolit.core.errors import InputError
from neurolit.core.sections import Target, Text
from neurolit.evaluation.bertscore import BertScore, bertscore_model
from neurolit.features.language_model import DEFAULT_MODELS, LanguageModel, load_causal_model
from neurolit.features.targets import make_unit_features
from neurolit.features.unit_features import tile
from neurolit.readers.transcripts import read_transcript
from neurolit.readers.units import to_units
from neurolit.search.text_search import BeamSearch
from neurolit.search.vocabulary import build_vocabulary


def downloaded(name):
    if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"{name} is not downloaded; fetch it with `hf download {name}`")
    return name


@pytest.fixture(scope="module")
def chinese_model(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chinese")
    losses = train(real_data, folder, steps=12)
    assert losses[-1] < losses[0] - 0.3
    return str(folder)


@pytest.fixture(scope="module")
def mandarin(real_data, tmp_path_factory):
    table = pd.read_csv(real_data / "words" / "little_prince_zh.csv", keep_default_na=False)
    path = tmp_path_factory.mktemp("words") / "section.csv"
    table[table.section == 1].to_csv(path)
    return read_transcript(path)


def test_real_textgrids_give_words_and_never_phones(real_data):
    grids = sorted((real_data / "speech" / "en").glob("*.TextGrid"))
    words = [word for path in grids for word in read_transcript(path).words]
    assert len(grids) == 32 and {"printing", "the"} <= set(words)
    assert not {"", "sil", "sp", "AH0"} & set(words)
    with pytest.raises(InputError, match="tiers are: 'phones'"):
        read_transcript(real_data / "speech" / "zh" / "SSB16240001.TextGrid")


def test_characters_fill_the_time_of_their_words(mandarin):
    characters = to_units(mandarin, "character")
    assert "".join(characters.words[:7]) == "当我还只有六岁"
    spoken = [(text.offsets - text.onsets).sum() for text in (characters, mandarin)]
    assert spoken[0] == pytest.approx(spoken[1])


def test_mengzi_tokens_never_cross_a_unit(chinese_model):
    model = LanguageModel(chinese_model, "")
    assert (model.tokens("我"), model.tokens("我们"), model.tokens("性")) == ((14,), (45,), (0,))
    assert model.tokens("可能性") == (263, 0)
    joined = model.last_tokens("你和我", 5)  # in running text: 31, 7773
    assert (len(joined), joined[0], joined[2]) == (3, 31, 14)


def test_mengzi_layout_recovers_a_reachable_text(chinese_model, mandarin):
    story = to_units(mandarin, "character")
    features = make_unit_features(Target(name="gpt", language_model=chinese_model), "zh")
    vocabulary = build_vocabulary([story.words], "zh")
    onsets, offsets = story.onsets[:40], story.offsets[:40]

    def search(width):
        return BeamSearch(features, vocabulary, Text(beam_width=width), precision="float32")

    planted = search(1).random(onsets, offsets).words
    true = tile(features.of_story(planted), onsets, offsets, 40, int(40 * offsets[-1]) + 1)
    assert search(10).decode(true, 40, onsets, offsets).words == planted


def test_gpt_neo_on_a_tree_matches_hugging_face():
    model = LanguageModel(downloaded(DEFAULT_MODELS["en"]), " ")
    sequences = [model.last_tokens(["he", "drew", "a", last], 9) for last in ("sheep", "baobab")]
    plain = load_causal_model(model.name)
    states, logits = model.network.states(sequences, 9), model.network.logits(sequences, (11, 290))
    for index, sequence in enumerate(sequences):
        output = plain(torch.tensor([sequence]), output_hidden_states=True)
        assert torch.allclose(states[index].cpu(), output.hidden_states[9][0, -1], atol=1e-2)
        assert torch.allclose(logits[index].cpu(), output.logits[0, -1, [11, 290]], atol=1e-3)


def test_a_masked_model_is_refused_as_a_language_model():
    with pytest.raises(InputError, match="not a whole causal"):
        load_causal_model(downloaded("google-bert/bert-base-chinese"))


@pytest.mark.parametrize(
    ("language", "heard", "decoded"),
    [
        ("zh", ["我们听故事", "请你给我画一只羊"], ["我们讲故事", "今天天气很好"]),
        ("en", ["please draw me a sheep", "baobabs don't wait"], ["paint me a lamb", "it rained"]),
    ],
)
def test_bertscore_matches_the_package(language, heard, decoded):
    import bert_score

    name, layer = bertscore_model(language, Text())
    assert layer == bert_score.utils.model2layers[name.partition("/")[2]]
    expected = bert_score.score(decoded, heard, model_type=downloaded(name), num_layers=layer)[1]
    assert np.allclose(BertScore(name, layer).recall(heard, decoded), expected, atol=1e-5)
