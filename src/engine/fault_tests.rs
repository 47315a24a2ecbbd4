//! Faults that models make only now and then, forced on real decoders through their logits.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::LocalBoxFuture;

use super::Instruments;
use super::time_slicer::TimeSlicer;
use crate::audio::{ChunkLengths, samples};
use crate::compute::Compute;
use crate::decode::logits::{LogitsProcessor, argmax};
use crate::ggml::DType;
use crate::graph::{Lowering, Runner};
use crate::models::{Capabilities, ChunkResult, Family, Input, Recognizer, Settings};
use crate::{Audio, Error, GapKind, Model, Options, Result, Session, SessionOptions, Timestamps, Transcript};

const FIRST: &str = "The morning train left the station at seven and followed the river down to the sea.";
const SECOND: &str =
    "By noon we could see the boats in the harbor and the children were asking for something to eat.";

/// Makes the first decodes write `answers`, and leaves later ones to the model.
struct Script {
    answers: Vec<Vec<u32>>,
    end_token: u32,
    decodes: AtomicUsize,
}

impl LogitsProcessor for Script {
    fn apply(&self, generated: &[u32], logits: &mut [f32]) {
        self.decodes.fetch_add(usize::from(generated.is_empty()), Ordering::Relaxed);
        if let Some(answer) = self.answers.get(self.decodes.load(Ordering::Relaxed) - 1) {
            logits.fill(f32::NEG_INFINITY);
            logits[answer.get(generated.len()).copied().unwrap_or(self.end_token) as usize] = 0.0;
        }
    }
}

fn load(name: &str) -> Model {
    Model::load(format!("target/test-models/{name}-Q8_0.gguf")).unwrap()
}

fn clip() -> Vec<f32> {
    Audio::open("samples/harbour.wav").unwrap().into_samples().unwrap()
}

/// The longest token each time, since Moonshine's file cannot encode.
fn spell(model: &Model, text: &str) -> Vec<u32> {
    let tokenizer = model.tokenizer();
    let mut rest = text.as_bytes();
    let next = || {
        let tokens = (0..tokenizer.size() as u32).filter(|&token| !tokenizer.is_special(token));
        let fitting = tokens.filter(|&token| !rest.is_empty() && rest.starts_with(tokenizer.bytes(token)));
        let token = fitting.max_by_key(|&token| tokenizer.bytes(token).len())?;
        rest = &rest[tokenizer.bytes(token).len()..];
        Some(token)
    };
    std::iter::from_fn(next).collect()
}

fn steered(model: &Model, steering: Arc<dyn LogitsProcessor>) -> Session {
    let instruments = Instruments { steering: Some(steering), ..Instruments::default() };
    model.session().unwrap().with_instruments(instruments).unwrap()
}

/// The transcript with its gaps, and how many decodes it took.
fn scripted(model: &Model, pcm: &[f32], options: Options, answers: &[&str]) -> (Transcript, usize) {
    let answers = answers.iter().map(|answer| spell(model, answer)).collect();
    let is_end = |&token: &u32| [&b"</s>"[..], b"<|endoftext|>"].contains(&model.tokenizer().bytes(token));
    let all_tokens = || 0..model.tokenizer().size() as u32;
    let end_token = all_tokens()
        .find(|&token| model.tokenizer().bytes(token) == b"<|im_end|>")
        .or(all_tokens().find(is_end));
    let script = Arc::new(Script { answers, end_token: end_token.unwrap(), decodes: AtomicUsize::new(0) });
    let audio = Audio::from_samples(pcm, 16_000).unwrap();
    let options = Options { beam_size: 1, language: Some("en".into()), ..options };
    let result = steered(model, script.clone()).transcribe(audio, &options);
    (result.or_else(Error::into_partial).unwrap(), script.decodes.load(Ordering::Relaxed))
}

fn untimed() -> Options {
    Options { timestamps: Timestamps::None, ..Options::default() }
}

fn words(text: &str) -> String {
    let text = text.to_lowercase().replace("harbour", "harbor").replace('7', "seven");
    Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())).join(" ")
}

fn reasons(transcript: &Transcript) -> Vec<&str> {
    transcript.gaps.iter().map(|gap| gap.reason.as_str()).collect()
}

#[test]
fn an_attempt_that_stops_skips_or_loops_is_made_whole() {
    let whole = format!(" {FIRST} {SECOND}");
    let faults = [
        ("no text", String::new()),
        ("an early stop", format!(" {FIRST}")),
        ("no last words", whole.replace(" something to eat.", "")),
        ("no opening", whole.replace(" The morning train left the station at seven", "")),
        ("a skip", whole.replace(" By noon we could see the boats in the harbor", "")),
        ("a loop without an end", format!(" The morning{}", " train".repeat(150))),
        (
            "a loop in place of words",
            whole.replace(" and the children were asking for something to eat", &" harbor".repeat(12)),
        ),
    ];
    for model in ["moonshine-tiny", "whisper-tiny"].map(load) {
        for (fault, answer) in &faults {
            let (transcript, _) = scripted(&model, &clip(), untimed(), &[answer]);
            assert_eq!(
                (words(&transcript.text), reasons(&transcript)),
                (words(&whole), vec![]),
                "{}, {fault}",
                model.name()
            );
        }
        assert_eq!(scripted(&model, &clip(), untimed(), &[&whole]).1, 1, "a sound attempt is made again");
    }
}

#[test]
fn whisper_tries_a_failed_attempt_again_with_the_whole_window() {
    let model = load("whisper-tiny");
    let log_prob = |options, answers: &[&str]| {
        scripted(&model, &clip(), options, answers).0.segments[0].decoding.mean_log_prob
    };
    let whole = log_prob(Options { whole_window: true, ..untimed() }, &[]);
    assert_ne!(log_prob(untimed(), &[]), whole);
    for failed in ["", " The", &format!(" {FIRST}"), &" train".repeat(150)] {
        assert_eq!(log_prob(untimed(), &[failed]), whole, "{failed}");
    }
}

#[test]
fn a_recording_that_ends_during_speech_has_no_cut_to_check() {
    let first_sentence = &clip()[..samples(4.2)];
    for model in ["moonshine-tiny", "whisper-tiny"].map(load) {
        assert_eq!(scripted(&model, first_sentence, untimed(), &[&format!(" {FIRST}")]).1, 1);
    }
}

#[test]
fn an_unlikely_text_is_searched_for_again() {
    /// Makes this the third token of the first decode.
    struct Slip(Mutex<Option<u32>>);
    impl LogitsProcessor for Slip {
        fn apply(&self, generated: &[u32], logits: &mut [f32]) {
            if generated.len() == 2
                && let Some(token) = self.0.lock().unwrap().take()
            {
                logits[token as usize] = logits[argmax(logits).unwrap()] + 0.1;
            }
        }
    }
    for model in ["moonshine-tiny", "whisper-tiny"].map(load) {
        let read = |beam_size| {
            let audio = Audio::from_samples(&clip()[..samples(2.95)], 16_000).unwrap();
            // Whisper's retry with the whole window would mend the greedy text too.
            let whole_window = beam_size == 1 && model.capabilities().pads_to_window;
            let options = Options { beam_size, whole_window, language: Some("en".into()), ..untimed() };
            let slip = Slip(Mutex::new(spell(&model, " rain").pop()));
            steered(&model, Arc::new(slip)).transcribe(audio, &options).unwrap().text
        };
        let [searched, greedy] = [0, 1].map(read);
        assert!(searched.starts_with("The morning train left"), "{searched}");
        assert!(greedy.starts_with("The morning rain left"), "{greedy}");
    }
}

/// A family, or its recognizer, for which the VAD finds nothing surer than doubtful sound.
struct Doubting<T>(T);

impl Family for Doubting<Arc<dyn Family>> {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn vocab_size(&self) -> usize {
        self.0.vocab_size()
    }

    fn chunk_lengths(&self, options: &Options) -> ChunkLengths {
        self.0.chunk_lengths(options)
    }

    fn recognizer(self: Arc<Self>, settings: Arc<Settings>) -> Result<Box<dyn Recognizer>> {
        Ok(Box::new(Doubting(self.0.clone().recognizer(settings)?)))
    }
}

impl Recognizer for Doubting<Box<dyn Recognizer>> {
    fn recognize<'a>(
        &'a mut self,
        mut input: Input,
        compute: &'a mut Compute,
    ) -> LocalBoxFuture<'a, Result<ChunkResult>> {
        input.chunk.frames.iter_mut().for_each(|frame| frame.probability = 0.75);
        self.0.recognize(input, compute)
    }

    fn fork(&mut self) -> Option<Box<dyn Recognizer>> {
        None
    }
}

fn words_if_doubtful(model: &Model, pcm: &[f32]) -> String {
    let session = model.with_family(Arc::new(Doubting(model.family().clone()))).session().unwrap();
    words(&session.transcribe(Audio::from_samples(pcm, 16_000).unwrap(), &Options::default()).unwrap().text)
}

#[test]
fn doubtful_sound_keeps_its_text_only_if_the_model_is_sure() {
    let sentence = |name| Audio::open(format!("tests/miniature-moss/{name}.flac")).unwrap().into_samples();
    let talk = [sentence("a").unwrap(), sentence("b").unwrap()].concat();
    for (name, speech) in [("moonshine-tiny", clip()), ("whisper-tiny", clip()), ("miniature-moss", talk)] {
        let model = load(name);
        let audio = Audio::from_samples(&speech[..], 16_000).unwrap();
        let sure = model.session().unwrap().transcribe(audio, &Options::default()).unwrap();
        assert_eq!(words_if_doubtful(&model, &speech), words(&sure.text), "{name}");
        let backwards = Vec::from_iter(speech.into_iter().rev());
        assert_eq!(words_if_doubtful(&model, &backwards), "", "{name}");
    }
}

#[test]
fn what_every_retry_leaves_out_is_a_gap() {
    let (transcript, _) =
        scripted(&load("moonshine-tiny"), &clip(), untimed(), &[&[FIRST][..], &[""; 999]].concat());
    assert_eq!(transcript.text, FIRST);
    assert!(
        matches!(&transcript.gaps[..], [gap] if gap.kind == GapKind::Skipped && gap.start < 5.5 && gap.end > 10.0),
        "{:?}",
        transcript.gaps
    );
}

#[test]
fn a_token_limit_that_is_not_reached_hides_no_skip() {
    let options = Options { max_tokens: Some(150), ..untimed() };
    let (transcript, _) = scripted(&load("moonshine-tiny"), &clip(), options.clone(), &[FIRST]);
    assert_eq!((transcript.text.as_str(), reasons(&transcript)), (FIRST, vec!["the model skipped speech"]));
    assert_eq!(reasons(&scripted(&load("moonshine-tiny"), &clip(), options, &[]).0), [""; 0]);
}

#[test]
fn words_that_are_spoken_apart_are_neither_skipped_nor_echoed() {
    let utterance = |start, end| [&clip()[samples(start)..samples(end)], &[0.0; samples(1.1)]].concat();
    let pcm =
        [utterance(0.29, 0.7), utterance(1.66, 2.1), utterance(1.66, 2.1), utterance(8.0, 8.44)].concat();
    for answer in [" Morning. Station. Children.", " Morning. Station. Station. Station. Children."] {
        let (transcript, _) = scripted(&load("whisper-base"), &pcm, untimed(), &[answer]);
        assert_eq!(words(&transcript.text), "morning station station children", "{answer}");
    }
}

#[test]
fn repeats_that_cannot_be_counted_do_not_hide_a_hole() {
    let answer = format!("The{} train left the station.", " morning".repeat(6));
    let (transcript, _) =
        scripted(&load("moonshine-tiny"), &clip(), untimed(), &[&[&answer[..]][..], &[""; 999]].concat());
    let gaps = transcript.describe_gaps();
    assert!(gaps.contains("lost count of repeated words") && gaps.contains("skipped speech"), "{gaps}");
}

#[test]
fn a_script_that_is_spelt_in_bytes_fits_the_token_cap() {
    // Twelve letters a second, which is an ordinary pace.
    let amharic = " ባቡሩ ጠዋት በሰባት ሰዓት ከጣቢያው ተነስቶ ወደ ባሕሩ ሄደ";
    let model = load("whisper-tiny");
    let (transcript, decodes) = scripted(&model, &clip()[..samples(2.9)], untimed(), &[amharic]);
    assert!(spell(&model, amharic).len() > 80);
    assert_eq!((transcript.text.as_str(), decodes), (amharic.trim(), 1));
}

#[test]
fn a_cache_is_not_reserved_for_the_whole_context() {
    let runner = Runner::new(Lowering::Stock, DType::F16, 1, || Ok(1)).unwrap();
    assert!(runner.capacity(500, 131_072) < 2_000);
}

#[test]
fn more_threads_than_this_machine_has_change_nothing() {
    let [one, many] = [1, 24].map(|threads| {
        let time_slicer = Arc::new(TimeSlicer::new(threads));
        let mut session =
            Session::new(&load("moonshine-tiny"), &SessionOptions::default(), time_slicer).unwrap();
        crate::gates::trace(&mut session, Audio::open("samples/harbour.wav").unwrap(), &Options::default())
            .gates
    });
    assert!(one.len() > 20 && one == many);
}

#[test]
fn sixteen_cores_give_the_text_of_one() {
    for model in ["moonshine-tiny", "whisper-tiny"].map(load) {
        let german = Audio::open("samples/german.flac").unwrap().into_samples().unwrap();
        let pcm = [clip().repeat(5), german.repeat(4), clip().repeat(3)].concat();
        let [one, many] = [1, 16].map(|cores| {
            let session =
                Session::new(&model, &SessionOptions::default(), Arc::new(TimeSlicer::new(cores))).unwrap();
            let audio = Audio::from_samples(&pcm[..], 16_000).unwrap();
            session.transcribe(audio, &Options::default()).or_else(Error::into_partial).unwrap().segments
        });
        assert!(one.len() > 5 && one == many);
    }
}

mod moss {
    use super::*;

    /// The sample's two sentences, with 20 s of silence between them.
    fn apart() -> Vec<f32> {
        let clip = clip();
        [&clip[..samples(5.0)], &vec![0.0; samples(20.0)], &clip[samples(5.0)..]].concat()
    }

    fn read(pcm: &[f32], answers: &[&str]) -> (Transcript, usize) {
        scripted(&load("random-moss"), pcm, Options::default(), answers)
    }

    #[test]
    fn a_turn_whose_times_drift_into_a_pause_is_moved_to_its_speech() {
        let (transcript, _) =
            read(&apart(), &[&format!("[0.10][S01]{FIRST}[4.90][15.10][S01]{SECOND}[20.20]")]);
        assert_eq!((&transcript.text, reasons(&transcript)), (&format!("{FIRST} {SECOND}"), vec![]));
        assert!((24.9..25.3).contains(&transcript.segments[1].start), "{:?}", transcript.segments);
    }

    #[test]
    fn a_turn_in_a_pause_for_which_no_speech_is_left_is_reported() {
        let answer = format!("[0.10][S01]{FIRST}[4.90][7.00][S01]Thanks.[8.00][25.10][S01]{SECOND}[30.30]");
        assert_eq!(
            reasons(&read(&apart(), &[&answer]).0),
            ["the model placed text where there is no speech"]
        );
    }

    #[test]
    fn an_account_number_is_no_loop() {
        let (transcript, decodes) = read(&clip()[..samples(5.0)], &["[0.10][S01]It is 4000000007.[4.90]"]);
        assert_eq!(
            (transcript.text.as_str(), reasons(&transcript), decodes),
            ("It is 4000000007.", vec![], 1)
        );
    }

    #[test]
    fn a_skipped_sentence_is_reported() {
        let without_an_end = format!("[5.10][S01]{}[10.30]", SECOND.replace(" and", "[S02]and"));
        let without_a_start = "[S01]To eat.[10.30]".to_owned();
        for answer in [format!("[5.10][S01]{SECOND}[10.30]"), without_an_end, without_a_start] {
            assert_eq!(reasons(&read(&clip(), &[&answer]).0), ["the model skipped speech"], "{answer}");
        }
    }

    #[test]
    fn text_without_times_has_to_reach_the_end() {
        let tail = "[S01]were asking for something to eat.";
        let whole = format!("[S01]{FIRST}[S02]{SECOND}");
        assert_eq!(reasons(&read(&clip(), &[&whole, tail]).0), [""; 0]);
        let most = whole.replace(" and the children were asking for something to eat.", "");
        let (transcript, _) = read(&clip(), &[&most, tail]);
        assert!(transcript.text.ends_with("in the harbor"), "{}", transcript.text);
        assert_eq!(reasons(&transcript), ["the model stopped before the speech did"]);
    }

    #[test]
    fn a_short_loop_within_a_turn_is_read_again_from_the_last_good_time() {
        let looping = format!("[0.20][S01] {FIRST}[4.90][5.10][S01]{}Good[10.30]", "Good]".repeat(12));
        let (transcript, decodes) = read(&clip(), &[&looping, &format!("][5.10][S01] {SECOND}[10.30]")]);
        assert_eq!(
            (&transcript.text, reasons(&transcript), decodes),
            (&format!("{FIRST} {SECOND}"), vec![], 2)
        );
    }
}
