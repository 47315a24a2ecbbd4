//! A broadcaster's check of our subtitles, on long transcripts that are made from `tests/passages`.

use std::ops::Range;

use serde_json::{Value, json};
use transcribe::Transcript;
use transcribe::output::{Layout, render, render_with};

/// The articles, prepositions and conjunctions of the passages.
const ENGLISH: &str = "a the to at and for who before by when in into after with so whether or but about on although of \
    along if that than Mr.";
const GERMAN: &str =
    "die der das den dem eine einen zu um nach und auf durch für als am in im an mit über obwohl ob oder Dr.";
/// No line may end within one of these.
const COMPOUNDS: &str = "完工 预计 居民 方便 出发 到达 帮助 虽然 收成 委员 星期 讨论 图书 预算 文件 地址 9点 \
    出発 来年 完成 予定 住民 便利 午後 漁船 委員 木曜 道路 図書 建設 コンピューター";

const STOPS: [char; 4] = ['.', '?', '。', '？'];

struct Language {
    code: &'static str,
    line_length: usize,
    bound_words: &'static str,
    /// From slow to fast speech.
    ms_per_character: Range<u64>,
}

const LANGUAGES: [Language; 4] = [
    Language { code: "en", line_length: 42, bound_words: ENGLISH, ms_per_character: 45..85 },
    Language { code: "de", line_length: 42, bound_words: GERMAN, ms_per_character: 45..85 },
    Language {
        code: "zh", line_length: 16, bound_words: "在 和 但是 虽然", ms_per_character: 150..280
    },
    Language { code: "ja", line_length: 13, bound_words: "", ms_per_character: 110..200 },
];

/// With the space before it, if any. Times are milliseconds.
struct Word {
    text: String,
    time: Range<u64>,
    starts_sentence: bool,
    ends_sentence: bool,
}

pub struct Cue {
    pub time: Range<u64>,
    pub lines: Vec<String>,
}

pub fn parse_cues(file: &str) -> Vec<Cue> {
    let ms = |clock: &str| {
        let parts = Vec::from_iter(clock.split([':', ',', '.']).map(|part| part.parse::<u64>().unwrap()));
        ((parts[0] * 60 + parts[1]) * 60 + parts[2]) * 1000 + parts[3]
    };
    let cue = |block: &str| {
        let mut lines = block.lines().skip_while(|line| !line.contains(" --> "));
        let (start, end) = lines.next()?.split_once(" --> ")?;
        Some(Cue { time: ms(start)..ms(end), lines: lines.map(str::to_owned).collect() })
    };
    file.split("\n\n").filter_map(cue).collect()
}

/// Passages of a few sentences, with long pauses between them; and their transcript, in which Chinese and Japanese
/// are timed character by character, as Whisper times them.
fn talk(language: &Language) -> (Vec<Vec<Word>>, Transcript) {
    let file = std::fs::read_to_string(format!("tests/passages/{}.txt", language.code)).unwrap();
    let sentences = Vec::from_iter(file.lines());
    let space = if language.line_length == 42 { " " } else { "" };
    let mut rng = fastrand::Rng::with_seed(0);
    let mut clock = 500;
    let mut passages = Vec::new();
    let mut segments = Vec::new();
    for _ in 0..150 {
        let mut words = Vec::new();
        let mut timed = Vec::new();
        for _ in 0..rng.usize(1..6) {
            let texts = Vec::from_iter(sentences[rng.usize(..sentences.len())].split([' ', '|']));
            let pace = rng.u64(language.ms_per_character.clone());
            for (i, text) in texts.iter().enumerate() {
                let start = clock;
                for part in text.split_inclusive(|_| space.is_empty()) {
                    let end = clock + pace * (part.chars().count() + space.len()) as u64;
                    timed.push(json!({ "word": part, "start": clock as f64 / 1e3, "end": end as f64 / 1e3, "confidence": 1 }));
                    clock = end;
                }
                let ends_sentence = i + 1 == texts.len();
                words.push(Word {
                    text: format!("{space}{text}"),
                    time: start..clock,
                    starts_sentence: i == 0,
                    ends_sentence,
                });
                clock +=
                    if ends_sentence || text.ends_with([',', '，', '、']) { rng.u64(0..600) } else { 0 };
            }
        }
        let [start, end] = [&timed[0]["start"], &timed[timed.len() - 1]["end"]];
        segments.push(json!({ "start": start, "end": end, "text": text_of(&words), "words": timed }));
        passages.push(words);
        clock += 9_000;
    }
    (passages, transcript(clock as f64 / 1e3, segments))
}

pub fn transcript(duration: f64, segments: Vec<Value>) -> Transcript {
    serde_json::from_value(json!({ "duration": duration, "segments": segments })).unwrap()
}

fn text_of(words: &[Word]) -> String {
    String::from_iter(words.iter().map(|word| word.text.as_str())).trim().to_owned()
}

fn is_bound(language: &Language, line: &str) -> bool {
    if language.code == "zh" {
        return language.bound_words.split(' ').any(|word| line.ends_with(word)) && !line.ends_with("现在");
    }
    let last = line.rsplit(' ').next().unwrap().to_lowercase();
    language.bound_words.to_lowercase().split(' ').any(|word| word == last)
}

/// Whether a passage can be set so that every cue meets every rule. It tries all the ways.
fn has_perfect_layout(language: &Language, words: &[Word]) -> bool {
    let is_line = |words: &[Word]| {
        let text = text_of(words);
        text.chars().count() <= language.line_length && !is_bound(language, &text)
    };
    let is_cue = |range: Range<usize>| {
        let cue = &words[range.clone()];
        let [first, last] = [&cue[0], &cue[cue.len() - 1]];
        let available = words
            .get(range.end)
            .map_or(7_000, |next| (next.time.start - first.time.start).saturating_sub(80));
        let is_lone = cue.len() == 1 && !(first.starts_sentence && first.ends_sentence);
        let is_whole = first.starts_sentence && last.ends_sentence;
        available >= 834.max(50 * text_of(cue).chars().count() as u64)
            && last.time.end - first.time.start <= 7_000
            && (is_whole || !cue[1..].iter().any(|word| word.starts_sentence))
            && !is_lone
            && (is_line(cue) || (1..cue.len()).any(|at| is_line(&cue[..at]) && is_line(&cue[at..])))
    };
    let mut reachable = vec![true];
    for end in 1..=words.len() {
        reachable.push((end.saturating_sub(24)..end).any(|start| reachable[start] && is_cue(start..end)));
    }
    reachable[words.len()]
}

/// The rules that a cue misses. `before` is the text of the passage up to it.
fn misses(language: &Language, cue: &Cue, before: &str, words: &[Word]) -> Vec<&'static str> {
    let duration = cue.time.end - cue.time.start;
    let text = cue.lines.join(if language.line_length == 42 { " " } else { "" });
    let first = (0..words.len()).find(|&count| text_of(&words[..count]) == before).map(|i| &words[i]);
    let is_lone =
        first.is_some_and(|word| word.text.trim() == text && !(word.starts_sentence && word.ends_sentence));
    let is_whole = first.is_some_and(|word| word.starts_sentence) && text.ends_with(STOPS);
    let rules = [
        (duration < 834, "too short"),
        (duration < 50 * text.chars().count() as u64, "too fast"),
        (is_lone, "a lone word"),
        (
            !is_whole
                && text
                    .replace("Mr.", "")
                    .replace("Dr.", "")
                    .replace("3.", "")
                    .trim_end_matches(STOPS)
                    .contains(STOPS),
            "across sentences",
        ),
        (cue.lines.iter().any(|line| is_bound(language, line)), "a bound word ends a line"),
    ];
    rules.into_iter().filter_map(|(is_missed, rule)| is_missed.then_some(rule)).collect()
}

#[test]
fn every_cue_meets_the_rules_wherever_any_layout_does() {
    for language in &LANGUAGES {
        let (passages, transcript) = talk(language);
        let cues = parse_cues(&render(&transcript, "srt").unwrap());
        assert!(cues.array_windows().all(|[cue, next]| cue.time.end + 80 <= next.time.start));
        let space = if language.line_length == 42 { " " } else { "" };
        let mut perfect = 0;
        for (words, segment) in passages.iter().zip(&transcript.segments) {
            let span = words[0].time.start..words[words.len() - 1].time.end;
            let can_be_perfect = has_perfect_layout(language, words);
            perfect += usize::from(can_be_perfect);
            let mut shown = String::new();
            for cue in cues.iter().filter(|cue| span.contains(&cue.time.start)) {
                let missed = misses(language, cue, shown.trim(), words);
                assert!(missed.is_empty() || !can_be_perfect, "{:?}: {missed:?}", cue.lines);
                assert!(cue.lines.len() <= 2 && cue.time.end - cue.time.start <= 7_000);
                let index =
                    if space.is_empty() { shown.chars().count() } else { shown.split_whitespace().count() };
                assert_eq!(
                    cue.time.start,
                    (segment.words[index].start * 1e3).round() as u64,
                    "{:?}",
                    cue.lines
                );
                for line in &cue.lines {
                    assert!(line.chars().count() <= language.line_length, "{line}");
                    assert!(!line.starts_with(['，', '。', '、', '？', 'ー']), "{line}");
                    shown += &format!("{line}{space}");
                }
            }
            assert_eq!(shown.trim(), segment.text);
        }
        assert!(
            perfect > passages.len() / 2,
            "{}: only {perfect} passages were held to every rule",
            language.code
        );
        let lines = String::from_iter(cues.iter().flat_map(|cue| &cue.lines).map(|line| format!("{line}\n")));
        let whole = lines.replace('\n', "");
        for word in COMPOUNDS.split(' ') {
            assert_eq!(lines.matches(word).count(), whole.matches(word).count(), "{word} is split");
        }
    }
}

fn srt_lines(segments: Vec<Value>, layout: Layout) -> Vec<Vec<String>> {
    let file = render_with(&transcript(60.0, segments), "srt", &layout).unwrap();
    parse_cues(&file).into_iter().map(|cue| cue.lines).collect()
}

#[test]
fn breaks_fall_at_sentence_ends_and_then_at_clauses() {
    let text =
        "And so, my friends, ask not what the harbour can do for you. Ask what you can do for the harbour.";
    let segments = vec![json!({ "start": 0, "end": 9, "text": text })];
    let expected = [
        &["And so, my friends,", "ask not what the harbour can do for you."][..],
        &["Ask what you can do for the harbour."],
    ];
    assert_eq!(srt_lines(segments.clone(), Layout::default()), expected);
    let narrow = srt_lines(segments, Layout { line_length: Some(25), line_count: Some(1), times: false });
    assert!(narrow.iter().all(|lines| lines.len() == 1 && lines[0].len() <= 25), "{narrow:?}");
}

#[test]
fn chinese_gets_no_spaces_around_digits_and_commas() {
    let words = ["早上", "9", "點", ",", "出發"].iter().zip(0..);
    let words = Vec::from_iter(
        words.map(|(word, i)| json!({ "word": word, "start": i, "end": i + 1, "confidence": 1 })),
    );
    let segments = vec![json!({ "start": 0, "end": 5, "text": "早上9點,出發", "words": words })];
    assert_eq!(srt_lines(segments, Layout::default()), [["早上9點,出發"]]);
    let quote = vec![json!({ "start": 0, "end": 5, "text": "老师对我们大家说:\"明天早上八点集合。\"" })];
    assert_eq!(srt_lines(quote, Layout::default()), [["老师对我们大家说:", "\"明天早上八点集合。\""]]);
}

#[test]
fn an_interjection_shares_a_cue_and_cuts_none_short() {
    for interjection in [0.1, 1.0, 2.9, 3.0] {
        let segments = vec![
            json!({ "start": 0, "end": 3, "speaker": 1, "text": "We should leave before the storm," }),
            json!({ "start": interjection, "end": interjection + 0.2, "speaker": 2, "text": "Yeah." }),
            json!({ "start": 3.2, "end": 6, "speaker": 1, "text": "or else we will be here all night." }),
        ];
        let cues = parse_cues(&render(&transcript(9.0, segments), "srt").unwrap());
        assert!(cues.iter().all(|cue| cue.time.end - cue.time.start >= 834), "at {interjection}");
        assert!(cues.iter().any(|cue| cue.lines.contains(&"S2: Yeah.".into())));
        assert_eq!(
            (cues[0].time.start, cues[0].lines[0].as_str()),
            (0, "S1: We should leave before the storm,")
        );
    }
}

#[test]
fn markup_stays_text() {
    let segment = json!({ "start": 3_661.5, "end": 3_663, "speaker": 2, "text": "<b>R&D\n\n--> {\\an8}" });
    let transcript = transcript(4e3, vec![segment]);
    let [srt, vtt] = ["srt", "vtt"].map(|format| render(&transcript, format).unwrap());
    assert_eq!(srt, "1\n01:01:01,500 --> 01:01:03,500\nS2: &lt;b&gt;R&D --&gt; (\\an8)\n\n");
    assert_eq!(vtt, "WEBVTT\n\n01:01:01.500 --> 01:01:03.500\n<v S2>&lt;b&gt;R&amp;D --&gt; {\\an8}\n\n");
}
