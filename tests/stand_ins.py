"""Small stand-ins for the public releases, in their own layouts and formats, faults included.

Each sensor holds the envelope of what the listener truly heard, on the recording's true clock.
"""

import shutil
import struct
import zlib
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import h5py
import mne
import mne_bids
import numpy as np
import pybv
import soundfile
from scipy.io import loadmat, savemat
from scipy.ndimage import gaussian_filter1d


@dataclass
class Speech:
    """Words whose loudness wavers, with silence between them. The name seeds them."""

    name: str
    seconds: float

    def __post_init__(self):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        edges = np.cumsum(np.tile([0.08, 0.2], 999) + rng.uniform(0, 0.2, 1998)).round(2)
        edges = np.r_[0.05, edges[1:]].reshape(-1, 2)
        self.times = edges[edges[:, 1] < self.seconds - 0.05]
        self.clock = np.arange(round(self.seconds * 1000)) / 1000
        is_spoken = np.searchsorted(self.times.ravel(), self.clock + 1e-6) % 2
        waver = gaussian_filter1d(rng.normal(size=len(self.clock)), 10)
        self.level = gaussian_filter1d(is_spoken * (0.5 + waver.clip(-0.3, 0.3)), 3)
        self.words = [f"w{number}" for number in rng.integers(999, size=len(self.times))]
        self.characters = [chr(0x4E00 + int(word[1:])) for word in self.words]

    def at(self, seconds):
        return np.interp(seconds, self.clock, self.level, left=0, right=0)

    def save(self, path, rate, channels=1, stretch=1):
        times = np.arange(round(self.seconds * stretch * rate)) / rate / stretch
        samples = self.at(times) ** (1 / 0.6) * np.sin(2 * np.pi * 997 * times)
        soundfile.write(made(path), np.tile(samples[:, None], channels), rate)


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_table(path, header, rows, encoding="utf-8"):
    lines = [header.split(), *rows]
    made(path).write_text("".join("\t".join(map(str, r)) + "\n" for r in lines), encoding=encoding)


def write_textgrid(path, seconds, tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0"]
    lines += [f"xmax = {seconds}", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0"]
        lines += [f"xmax = {seconds}", f"intervals: size = {len(intervals)}"]
        for index, (label, start, stop) in enumerate(intervals, 1):
            lines += [f"intervals [{index}]:", f"xmin = {start}", f"xmax = {stop}"]
            lines += [f'text = "{label}"']
    made(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def brain(seed, channels, rate, seconds, heard, drift_ppm=0, mains=50):
    """Return (channels, time) of unit size. `heard` pairs each speech with its true start."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    times = np.arange(round(seconds * rate)) / rate
    response = sum(speech.at((times - start) / (1 + drift_ppm / 1e6)) for speech, start in heard)
    sources = np.stack([response + 0 * times, 0.02 * np.sin(2 * np.pi * mains * times)])
    values = rng.normal(size=(channels, 2)).astype(np.float32) @ sources.astype(np.float32)
    return values + 0.02 * (rng.random(values.shape, np.float32) - 0.5)


def neuromag(values, rate, before=(), after=()):
    """Return a Raw of the 306 sensors, between other channels given as (name, type)."""
    helmet = sorted(mne.channels.read_meg_canonical_info("neuromag")["chs"], key=_name)
    channels = [*before, *((_name(sensor), "mag") for sensor in helmet), *after]
    info = mne.create_info([name for name, _ in channels], rate, [kind for _, kind in channels])
    for channel, sensor in zip(info["chs"][len(before) :], helmet, strict=False):
        channel.update({key: sensor[key] for key in ("loc", "coil_type", "unit")})
    padded = np.pad(values * 1e-12, ((len(before), len(after)), (0, 0)))
    return mne.io.RawArray(padded, info, first_samp=round(12 * rate))


def _name(sensor):
    return sensor["ch_name"].replace(" ", "")


def brainvision(stem, volts, rate, names, events=None):
    folder, name = made(stem).parent, f"{stem.name}_eeg"
    pybv.write_brainvision(
        data=volts, sfreq=rate, ch_names=names, fname_base=name, folder_out=folder, events=events
    )


def _smn4lang_run(root, folder, subject, run, speech, start, stated=None):
    stem = made(root / folder.format(subject) / f"sub-{subject}_task-RDR_run-{run}")
    values = brain(
        stem.name, 306, 1000, start + speech.seconds + 1, [(speech, start + 0.0395)], 500
    )
    shielding = [(f"IAS_{number}", "ias") for number in range(11)]
    lines = [(f"STI{number:03d}", "stim") for number in [*range(1, 9), 101]]
    raw = neuromag(values, 1000, [("BIO001", "bio"), *shielding], [*lines, ("SYS201", "syst")])
    raw.info["line_freq"] = 60
    raw.set_annotations(mne.Annotations(0.1, 0.4, "BAD_ACQ_SKIP"))
    raw.save(f"{stem}_meg.fif")
    end = round(start + speech.seconds * (1 + 486e-6) - 0.177, 3)
    rows = [(stated or start, 37.0, "Beg", 1), (end, 0.0, "End", 2)]
    rows = [(*row, round(row[0] * 1000)) for row in rows]
    kinds = {"mag": "MEGMAG", "grad": "MEGGRADPLANAR", "stim": "TRIG", "bio": "MISC"}
    typed = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    channels = [(name, kinds.get(kind, "MEGOTHER")) for name, kind in typed]
    write_table(Path(f"{stem}_channels.tsv"), "name type", channels, "utf-8-sig")
    header = "onset duration trial_type value sample"
    write_table(Path(f"{stem}_events.tsv"), header, rows, "utf-8-sig")
    Path(f"{stem}_meg.json").write_text('{"PowerLineFrequency": 60}')


def smn4lang(root, folder="sub-{}/meg"):
    lengths = {2: 14, 7: 6, 10: 6, 17: 6, 58: 6}
    stories = {run: Speech(f"story_{run}", seconds) for run, seconds in lengths.items()}
    for run, speech in stories.items():
        speech.save(root / f"stimuli/audio/story_{run}.wav", 16_000)
        timed = list(zip(speech.characters, *speech.times.T, strict=True))
        timed[2:2] = [("，", timed[2][1], timed[2][1])]
        timed[5:5] = [("。", timed[4][2], timed[5][1])]
        texts, starts, stops = zip(*timed, strict=True)
        times = {"start": np.add([starts], 10.65), "end": np.add([stops], 10.65)}
        place = "time_align/char-level" if run == 58 else "syntactic_annotations/part_of_speech"
        path = made(root / f"derivatives/annotations/{place}/story_{run}_char_time.mat")
        savemat(path, {"char": [f"{text}  " for text in texts], **times})
    for subject, run, start in [("05", 10, 1.234), ("05", 58, 2.5), ("06", 2, 1.5)]:
        _smn4lang_run(root, folder, subject, run, stories[run], start)
    for path in (root / folder.format("05")).glob("*run-58*"):
        shutil.copy(path, root / folder.format("06") / path.name.replace("sub-05", "sub-06"))
    _smn4lang_run(root, folder, "09", 7, stories[7], 0.6, stated=3.1)  # a lost trigger
    _smn4lang_run(root, folder, "06", 17, stories[17], 0.6, stated=1.6)  # one that nobody listed
    (root / folder.format("06") / "sub-06_task-RDR_run-3_meg.fif").symlink_to("../.git/annex/x")
    return {speech.name: speech for speech in stories.values()}


def broderick2018(root):
    names = mne.channels.make_standard_montage("biosemi128").ch_names
    sounds = {run: Speech(f"audio{run:02d}", 7) for run in (1, 2, 20)}
    for run, speech in sounds.items():
        speech.save(root / f"stimuli/{speech.name}.wav", 44_100, channels=2)
        words = list(zip(map(str.upper, speech.words), *speech.times.T, strict=True))
        words = [("sil", 0, 0.05), *words, ("", words[-1][2], 6.98)]
        tiers = {"phones": [("sil", 0, 1), ("HH", 1, 6.98)], "words": words}
        write_textgrid(root / f"stimuli/{speech.name}.TextGrid", 6.98, tiers)
        for subject in ("013", "001")[: 1 if run == 1 else 2]:
            stem = root / f"sub-{subject}/eeg/sub-{subject}_task-listening_run-{run:02d}"
            microvolts = 20 * brain(stem.name, 128, 512, 9 + run / 4, [(speech, 0)]) + 15_000
            microvolts[run] = 3000 * brain("noise", 1, 512, 9 + run / 4, [], mains=7)
            brainvision(stem, microvolts.astype(float), 512, names)
            rows = [(n, "EEG", "V", "bad" if n == names[run] else "good") for n in names]
            write_table(Path(f"{stem}_channels.tsv"), "name type units status", rows)
            Path(f"{stem}_eeg.json").write_text('{"PowerLineFrequency": "n/a"}')
    return {speech.name: speech for speech in sounds.values()}


def _ctf(sample, folder, seconds, heard, mains):
    """Write a recording with the header of the `sample` one."""
    folder.mkdir(parents=True)
    for path in sample.glob(f"{sample.stem}.*"):
        if path.suffix in (".res4", ".hc", ".infods"):
            shutil.copyfile(path, folder / f"{folder.stem}{path.suffix}")
    block, channels = struct.unpack_from(">ih", next(sample.glob("*.res4")).read_bytes(), 1288)
    names = mne.io.read_raw_ctf(sample).ch_names
    blocks = int(seconds * 1200 / block) + 1
    counts = 3000 * brain(folder.name, channels, 1200, blocks * block / 1200, heard, 5.7, mains)
    counts[[not name.startswith("M") for name in names]] = 0
    counts[names.index("SCLK01-177")] = 1
    stored = counts.reshape(channels, blocks, block).swapaxes(0, 1).astype(">i4")
    (folder / f"{folder.stem}.meg4").write_bytes(b"MEG41CP\0" + stored.tobytes())


def _armeni_words(speech, part, start):
    rows = [(start + 0.01, 0.04, f"word_onset_{part:02d}", '"sp"')]
    for word, (a, b) in zip(speech.words, speech.times, strict=True):
        rows += [(start + a, b - a, f"word_onset_{part:02d}", f'"{word.upper()}"')]
        rows += [(start + a, 0.05, f"phoneme_onset_{part:02d}", '"AH0"')]
    return rows


def armeni2022(root, vendor, mains=50):
    sample = vendor / "ctf/testdata_ctf_short_discontinuous.ds"
    parts = {name: Speech(name, 5) for name in ("01_1", "01_2", "04_1", "08_3", "08_4")}
    for speech in [*parts.values(), repeated := Speech("noise_ceiling", 1)]:
        speech.save(root / f"stimuli/{speech.name}.wav", 22_050)
    sessions = {
        ("002", 8): {3: 0.5, 4: 8.0837},
        ("003", 1): {1: -4.14, 2: 3.5612},
        ("003", 4): {1: 0.7},
        ("003", 8): {3: 0.5, 4: 8.3},
    }
    for (subject, session), starts in sessions.items():
        stem = f"sub-{subject}_ses-{session:03d}_task-compr"
        folder, rows, heard = root / f"sub-{subject}/ses-{session:03d}/meg", [], []
        for part, start in starts.items():
            speech = parts[f"{session:02d}_{part}"]
            heard += [(speech, start), (repeated, start + 5.1), (repeated, start + 6.2)]
            rows += [(start - 0.07, 0, "UPPT001", 10 * part), (start, 0, "wav_onset", 10 * part)]
            rows += [(start + 5.1, 0, "wav_onset", 100), (start + 6.2, 0, "wav_onset", 150)]
            late = 7.8 if (subject, session) == ("003", 8) else 0
            rows += _armeni_words(speech, part, start + late)
        _ctf(sample, folder / f"{stem}_meg.ds", start + 5.5, heard, mains)
        write_table(
            folder / f"{stem}_events.tsv",
            "onset duration type value",
            sorted(rows, key=itemgetter(0)),
        )
    (folder / f"sub-{subject}_ses-008_task-emptyroom_meg.ds").mkdir()
    return parts


_COMMON = (
    "Fp1 Fpz Fp2 AF3 AF4 F7 F5 F3 F1 Fz F2 F4 F6 F8 FT7 FC5 FC3 FC1 FCz FC2 FC4 FC6 FT8 T7 C5 C3 C1 "
    "Cz C2 C4 C6 T8 TP7 CP5 CP3 CP1 CP2 CP4 CP6 TP8 P7 P5 P3 Pz P4 P6 P8 PO7 PO5 PO3 POz PO4 PO6 PO8 "
    "O1 Oz O2"
)


def _pkueeg_day(root, subject, day, played, early=0):
    neuroscan, neuracle = f"{_COMMON} CPz P1 P2 I1 I2 HEO VEO", f"{_COMMON} AF7 AF8".upper()
    names = (neuroscan if day < 3 else f"{neuracle} ECG HEOR HEOL VEOU VEOL").split()
    stem = root / f"sub-{subject}/ses-day{day}/eeg/sub-{subject}_ses-day{day}_task-audio"
    heard = [(speech, marker - early + 0.023) for speech, marker in played]
    seconds = max(marker + speech.seconds for speech, marker in played) + 2
    volts = 2e-5 * brain(stem.name, 64, 1000, seconds, heard, 77 * (day < 3)).astype(float)
    markers = np.array([(round(at * 1000), 10 + n) for n, (_, at) in enumerate(played)])
    brainvision(stem, volts + 4e-3 * (day == 3), 1000, names, markers)
    kinds = [(n, "EOG" if "EO" in n else "ECG" if n == "ECG" else "EEG", "µV") for n in names]
    write_table(Path(f"{stem}_channels.tsv"), "name type units", kinds)
    last = {speech.name: (speech.seconds + 0.06, marker) for speech, marker in played}
    rows = [(0.1, 0.5, 100, "rest", "n/a", "n/a")]
    for name, (length, at) in last.items():
        rows += [(at, length, round(at * 1000), "speech", int(name[-2:]), f"audio/{name}.mp3")]
    header = "onset duration sample trial_type story_id stim_file"
    write_table(Path(f"{stem}_events.tsv"), header, rows)


def pkueeg2025(root):
    lengths = {2: 6, 18: 60, 22: 6, 34: 6}
    stories = {n: Speech(f"story-{n:02d}", seconds) for n, seconds in lengths.items()}
    notes = root / "derivatives/stimulus_annotations"
    for speech in stories.values():
        name, times = speech.name, speech.times
        speech.save(root / f"stimuli/audio/{name}.mp3", 48_000, channels=2)
        tiers = {"words": [("huang2", a, b) for a, b in times]}
        write_textgrid(notes / f"textgrid/{name}_alignment.TextGrid", speech.seconds, tiers)
        timed = list(enumerate(zip(speech.characters, *times.T, strict=True)))
        rows = [(n, a, b, b - a, "huang2", text) for n, (text, a, b) in timed]
        header = "index onset offset duration pinyin hanzi"
        write_table(notes / f"pinyin/boundaries/{name}_pinyin.tsv", header, rows)
        rows = [(n, text, "n", a + 0.3, b + 0.3, b - a) for n, (text, a, b) in timed]
        header = "index word part_of_speech onset offset duration"
        write_table(notes / f"word_boundaries/legacy/{name}_words.tsv", header, rows)
    _pkueeg_day(root, "01", 3, [(stories[34], 14)], early=12.660)
    _pkueeg_day(root, "11", 3, [(stories[34], 12)], early=10.443)
    _pkueeg_day(root, "18", 1, [(stories[2], 1), (stories[2], 8)])  # heard twice
    _pkueeg_day(root, "18", 2, [(stories[22], 1), (stories[18], 8.5)])  # out of order
    _pkueeg_day(root, "25", 3, [(stories[34], 1)])
    rows = [("sub-18", "ses-day1", "n/a"), ("sub-18", "ses-day2", "P6 FPZ")]
    path = root / "code/preprocessing/config/bad_channels.tsv"
    write_table(path, "participant_id session_id bad_channels", rows)
    description = '{"Name": "PKUEEG", "DatasetDOI": "doi:10.18112/openneuro.ds008834.v1.0.4"}'
    (root / "dataset_description.json").write_text(description)
    return {speech.name: speech for speech in stories.values()}


def etard2019(root):
    parts = {f"part{number}": Speech(f"part{number}", 12) for number in (1, 3)}
    montage = mne.channels.make_standard_montage("biosemi64")
    for name, speech in parts.items():
        path = made(
            root / f"speech64_E/data/envelopes/env_Fs-100-LP-12-rectified_clean_{name[-1]}.mat"
        )
        with h5py.File(path, "w", userblock_size=512) as file:  # as MATLAB 7.3 saves
            file["attended"] = speech.at(np.arange(1200) / 100)[None]
            file["attended"].attrs["MATLAB_class"] = np.bytes_("double")
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
        volts = 1e-5 * brain(name, 65, 100, 16, [(speech, 2.37)], mains=0)
        raw = mne.io.RawArray(volts, mne.create_info([*montage.ch_names, "Sound"], 100, "eeg"))
        raw.set_montage(montage, on_missing="ignore")
        raw.set_annotations(mne.Annotations([1, 2.37], 0, ["trialBegin", "storyBegin"]))
        stem = made(
            root / f"speech64_E/data/EEG/YH03/BP-1-12-INTP-AVR-Fs-100-YH03_clean_{name[-1]}"
        )
        _eeglab_pair(raw, stem)
    return parts


def _eeglab_pair(raw, stem):
    raw.export(f"{stem}.set")
    saved = {k: v for k, v in loadmat(f"{stem}.set").items() if not k.startswith("__")}
    saved["data"].T.astype("<f4").tofile(f"{stem}.fdt")
    savemat(f"{stem}.set", saved | {"data": f"{stem.name}.fdt"}, appendmat=False)


def _kit(sample, path, seconds, heard):
    """Write a recording with the header of the `sample` one."""
    content = bytearray(sample.read_bytes())
    (acquisition,) = struct.unpack_from("<I", content, 8 * 16)
    counts = 300 * brain(path.name, 192, 1000, seconds, heard, -46)
    counts[128:] = 0
    struct.pack_into("<ii", content, acquisition + 12, counts.shape[1], counts.shape[1])
    struct.pack_into("<Iiii", content, 9 * 16, len(content), 2, counts.size, counts.size)
    made(path).write_bytes(content + counts.T.astype("<i2").tobytes())


def meg_masc(root, vendor):
    lengths = {"lw1_0": 6, "easy_money_0": 6, "the_black_willow_2": 6, "the_black_willow_10": 80}
    sounds = {name: Speech(name, seconds) for name, seconds in lengths.items()}
    for name, speech in sounds.items():
        speech.save(root / f"stimuli/audio/{name}.wav", 22_050)
    runs = [(0, 0, {"lw1_0": 1.5}), (0, 2, {"easy_money_0": 1}), (1, 2, {"easy_money_0": 2.2})]
    runs += [(1, 3, {"the_black_willow_2": 1, "the_black_willow_10": 8.25})]
    for session, task, onsets in runs:
        stem, rows = f"{root}/sub-01/ses-{session}/meg/sub-01_ses-{session}_task-{task}", []
        for name, onset in onsets.items():
            spelt = name.title() if task == 3 else f"{name}.0"
            rows += [(onset, 0, {"kind": "sound", "sound": f"stimuli/audio/{spelt}.wav"})]
            for word, (a, b) in zip(sounds[name].words, sounds[name].times.tolist(), strict=True):
                shared = {"sound": f"stimuli/audio/{name}.wav", "start": a, "condition": "sentence"}
                rows += [(onset + a, b - a, {"kind": "word", "word": word, **shared})]
                rows += [(onset + a, 0.05, {"kind": "phoneme", "phoneme": "ah_B", **shared})]
        made(Path(f"{stem}_markers.mrk")).touch()
        made(Path(stem.replace(f"task-{task}", "acq-HSP_headshape.pos"))).write_text(
            "% x y z\n1 2 3\n"
        )
        heard = [(sounds[name], onset + 0.044) for name, onset in onsets.items()]
        path = Path(f"{stem}_meg.con")
        _kit(vendor / "kit/MQKIT_125_2sec.con", path, onset + lengths[name] + 1, heard)
        write_table(Path(f"{stem}_events.tsv"), "onset duration trial_type", rows, "utf-8-sig")
    return sounds


class _Pieces:
    """A chapter played four words at a time, with a gap of 6 to 24 ms before each piece."""

    def __init__(self, speech):
        self.speech, self.cuts = speech, np.r_[0, speech.times[4::4, 0] - 0.04]
        self.lags = np.cumsum(np.random.default_rng(0).uniform(0.006, 0.024, len(self.cuts)))

    def at(self, seconds):
        piece = (np.searchsorted(self.cuts + self.lags, seconds) - 1).clip(0)
        return self.speech.at(seconds - self.lags[piece])

    def rows(self, start):
        spans = [("silence", "", cut, 0.04) for cut in self.cuts]
        for word, (a, b) in zip(self.speech.words, self.speech.times, strict=True):
            spans += [("word", word, a, b - a), ("phoneme", "ah_B", a, 0.05)]
        lags = self.lags[np.searchsorted(self.cuts, [span[2] for span in spans], "right") - 1]
        return [(*span, start + span[2] + lag) for span, lag in zip(spans, lags, strict=True)]


def libribrain(root, cleaned):
    # Book, session, run, and how much longer the file is than the events say.
    chapters = [
        (1, 2, 1, 1),
        (1, 11, 2, 441 / 440),
        (1, 12, 2, 441 / 440),
        (2, 1, 1, 1.02),
        (4, 8, 1, 1),
    ]
    heard = {}
    for book, session, run, stretch in chapters:
        folder, speech = root / f"Sherlock{book}", Speech(f"Sherlock{book}_{session}", 20)
        wav = folder / f"stimuli/audio/title_{session:02d}_doyle_64kb.wav"
        speech.save(wav, 22_050, stretch=stretch)
        stem, pieces = f"sub-0_ses-{session}_task-Sherlock{book}", _Pieces(speech)
        events = folder / f"derivatives/events/{stem}_run-{run}_events.tsv"
        write_table(events, "kind segment timechapter duration timemeg", pieces.rows(1.7))
        values = brain(stem, 306, 250, 23, [(pieces, 1.7)])
        if cleaned:
            name = f"{stem}_run-{run}_proc-bads+headpos+sss+notch+bp+ds_meg.h5"
            with h5py.File(made(folder / "derivatives/serialised" / name), "w") as file:
                file["data"], file["times"] = values * 1e-12, np.arange(values.shape[1]) / 250
                file.attrs["sample_frequency"] = 250.0
        else:
            path = made(folder / f"sub-0/ses-{session}/meg/{stem}_run-1_meg.fif")
            neuromag(values, 250).save(path, split_size="4MB", split_naming="bids")
            neuromag(values[:, :2000], 250).save(path)  # only the first part
            for sidecar in ("events.tsv", "channels.tsv", "meg.json") * (session == 11):
                path.with_name(f"{stem}_run-1_{sidecar}").touch()
        heard[speech.name] = pieces
    return heard


def any_bids(root):
    sounds = {f"audio/tale{number}": Speech(f"tale{number}", 6) for number in (1, 2, 10)}
    names = _COMMON.split()[:20]
    for name, speech in sounds.items():
        speech.save(root / f"stimuli/{name}.wav", 16_000)
        tiers = {"words": list(zip(speech.words, *speech.times.T, strict=True))}
        write_textgrid(root / f"stimuli/{name}.TextGrid", 6, tiers)
    for subject, order in {"01": [10, 1], "a2": [2, 1, 10]}.items():
        onsets = {f"audio/tale{number}": 1.25 + 7 * at for at, number in enumerate(order)}
        heard = [(sounds[name], onset) for name, onset in onsets.items()]
        volts = 1e-5 * brain(subject, 20, 500, 23, heard)
        raw = mne.io.RawArray(volts, mne.create_info(names, 500, "eeg"))
        raw.info["bads"] = ["F7"]
        path = mne_bids.BIDSPath(subject, "1", "listen", datatype="eeg", root=root)
        mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
        rows = [(0.5, "n/a", "n/a", "cross.png")]
        rows += [(onset, 6, "n/a", f"{name}.wav") for name, onset in onsets.items()]
        events = path.copy().update(suffix="events", extension=".tsv").fpath
        write_table(events, "onset duration trial_type stim_file", rows, "utf-8-sig")
    mne_bids.write_raw_bids(raw, path.update(task="rest"), format="EDF", allow_preload=True)
    return sounds
