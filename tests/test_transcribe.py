"""Word times from real speech and real pretrained models, against another aligner's."""

import numpy as np
import pytest
import soundfile
from nltk import edit_distance

import neurolit
from neurolit.cli.main import main
from neurolit.readers.transcripts import read_transcript

pytestmark = pytest.mark.slow


@pytest.fixture
def story(real_data, tmp_path):
    """Five clips on which nothing was chosen, as one sound, with their lines and onsets."""
    clips = sorted((real_data / "speech/en").glob("*.wav"))[16:21]
    sounds = [soundfile.read(clip)[0] for clip in clips]
    soundfile.write(tmp_path / "story.wav", np.concatenate(sounds), 22_050)
    known = [read_transcript(clip.with_suffix(".TextGrid")) for clip in clips]
    starts = np.cumsum([0, *map(len, sounds[:-1])]) / 22_050
    onsets = np.concatenate([each.onsets + at for each, at in zip(known, starts, strict=True)])
    return tmp_path / "story.wav", [" ".join(each.words) for each in known], onsets


def test_english_onsets_are_those_of_another_aligner(story, tmp_path):
    sound, lines, onsets = story
    text = "CHAPTER 1\n\n" + "\n".join(f"“{line.capitalize()}.”" for line in lines)
    sound.with_suffix(".txt").write_text(text, encoding="utf-8-sig")
    assert main(["transcribe", str(sound), "--out", str(tmp_path / "words")]) == 0
    errors = np.abs(read_transcript(tmp_path / "words/story.tsv").onsets - onsets)
    assert np.median(errors) <= 0.04 and np.mean(errors <= 0.1) >= 0.9


def test_words_are_recognised_without_a_text(story, tmp_path):
    sound, lines, _ = story
    heard, said = read_transcript(*neurolit.transcribe(sound, tmp_path)), " ".join(lines).split()
    assert edit_distance(heard.words, said) < 0.1 * len(said)


def test_a_missing_line_is_refused_at_its_second(story, tmp_path):
    sound, lines, onsets = story
    sound.with_suffix(".txt").write_text("\n".join([lines[0], *lines[2:]]))
    second = int(onsets[len(lines[0].split())])
    with pytest.raises(neurolit.InputError, match=rf"at {second}\.\d s the text lacks.*line 1"):
        neurolit.transcribe(sound, tmp_path)


def test_chinese_characters_are_timed(real_data, tmp_path):
    known = read_transcript(real_data / "speech/zh/SSB00050015.TextGrid")
    (sound := tmp_path / "news.wav").symlink_to(real_data / "speech/zh/SSB00050015_16k.wav")
    sound.with_suffix(".txt").write_text("".join(known.words) + "。", encoding="utf-8")
    timed = read_transcript(*neurolit.transcribe(sound, tmp_path))
    assert timed.words == known.words
    assert np.median(np.abs(timed.onsets - known.onsets)) <= 0.06
