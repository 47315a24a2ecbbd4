//! SRT and WebVTT, in cues that are easy to read.

use std::fmt::Write;

use crate::transcript::{Segment, Transcript, Word, is_unspaced, separator};

/// In columns; a Chinese or Japanese character takes two.
const LINE: usize = 42;
/// In milliseconds.
const LONGEST: u64 = 7_000;
const COMFORTABLE: u64 = 1_000;
const SHORTEST: u64 = 200;
/// A pause of this many seconds ends a cue.
const PAUSE: f64 = 1.0;

const STOPS: &str = ".?!。？！";
const COMMAS: &str = ",;:，；：、";

struct Cue {
    start: u64,
    end: u64,
    speaker: Option<String>,
    lines: Vec<String>,
}

/// The transcript as SubRip. Time its words for the best cues.
pub fn srt(transcript: &Transcript) -> String {
    let mut text = String::new();
    for (i, cue) in cues(transcript, true).iter().enumerate() {
        // SubRip has no escapes of its own. Players take these, and would take the originals for styling.
        let lines = cue
            .lines
            .join("\n")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('{', "(")
            .replace('}', ")");
        let _ = writeln!(text, "{}\n{} --> {}\n{lines}\n", i + 1, clock(cue.start, ','), clock(cue.end, ','));
    }
    text
}

/// The transcript as WebVTT. Time its words for the best cues.
pub fn vtt(transcript: &Transcript) -> String {
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut text = String::from("WEBVTT\n\n");
    for cue in cues(transcript, false) {
        let voice = cue.speaker.map(|speaker| format!("<v {}>", escape(&speaker))).unwrap_or_default();
        let lines = escape(&cue.lines.join("\n"));
        let _ = writeln!(text, "{} --> {}\n{voice}{lines}\n", clock(cue.start, '.'), clock(cue.end, '.'));
    }
    text
}

fn clock(ms: u64, point: char) -> String {
    format!("{:02}:{:02}:{:02}{point}{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1_000 % 60, ms % 1_000)
}

fn columns(text: &str) -> usize {
    text.chars().map(|c| 1 + usize::from(is_unspaced(c))).sum()
}

fn join(words: &[Word]) -> String {
    words
        .iter()
        .fold(String::new(), |text, word| format!("{text}{}{}", separator(&text, &word.word), word.word))
}

/// One line if that fits, or else the two that are most alike in length.
fn lines(label: &str, words: &[Word]) -> Vec<String> {
    let split = |at: usize| vec![format!("{label}{}", join(&words[..at])), join(&words[at..])];
    let mut whole = split(words.len());
    whole.pop();
    let halves = (1..words.len()).filter(|_| columns(&whole[0]) > LINE).map(split);
    halves.min_by_key(|lines| lines.iter().map(|line| columns(line)).max()).unwrap_or(whole)
}

/// A segment's words; if they were not timed, its time is shared out by their lengths.
fn words_of(segment: &Segment) -> Vec<Word> {
    let whole = Word { word: segment.text.clone(), start: segment.start, end: segment.end, confidence: 1.0 };
    let parts = |word: &Word| {
        // A script with neither spaces nor a known break is cut by length.
        let runs = word.word.split_whitespace().flat_map(|run| run.split_inclusive(is_unspaced));
        let parts: Vec<String> = runs
            .flat_map(|run| {
                Vec::from_iter(run.chars()).chunks(LINE - 6).map(String::from_iter).collect::<Vec<_>>()
            })
            .collect();
        let pace = (word.end - word.start) / parts.iter().map(|part| columns(part) + 1).sum::<usize>() as f64;
        let mut start = word.start;
        let timed = parts.into_iter().map(move |part| {
            let end = start + pace * (columns(&part) + 1) as f64;
            let word = Word { word: part, start, end, confidence: 1.0 };
            start = end;
            word
        });
        timed.collect::<Vec<_>>()
    };
    if segment.words.is_empty() { parts(&whole) } else { segment.words.iter().flat_map(parts).collect() }
}

/// How many of the words make the next cue: as many as fit, less a few to end with a sentence or a clause.
fn next_cue(label: &str, words: &[Word]) -> usize {
    let fits = |&count: &usize| {
        let last = &words[count - 1];
        let before = &words[count - 2];
        let is_brief = last.start - before.end < PAUSE && (last.end - words[0].start) * 1e3 <= LONGEST as f64;
        is_brief && lines(label, &words[..count]).iter().all(|line| columns(line) <= LINE)
    };
    let most = (2..=words.len()).take_while(fits).last().unwrap_or(1);
    let ends_with = |marks: &str, least: usize| {
        (least.max(1)..=most).rfind(|&count| words[count - 1].word.ends_with(|c| marks.contains(c)))
    };
    let is_natural_end = words.get(most).is_none_or(|next| next.start - words[most - 1].end >= PAUSE);
    // Where a sentence is just too long, its last words should not open the next cue.
    let halved = || {
        (most + 1..=words.len().min(most + 3))
            .find(|&count| words[count - 1].word.ends_with(|c| STOPS.contains(c)))
            .map(|count| (count / 2).clamp(1, most))
    };
    if is_natural_end {
        most
    } else {
        ends_with(STOPS, most / 4 + 1).or(ends_with(COMMAS, most / 2)).or_else(halved).unwrap_or(most)
    }
}

fn cues(transcript: &Transcript, labelled: bool) -> Vec<Cue> {
    let mut cues = Vec::new();
    let ms = |seconds: f64| (seconds * 1e3).round() as u64;
    for turn in transcript.segments.chunk_by(|a, b| a.speaker == b.speaker) {
        let words = Vec::from_iter(turn.iter().flat_map(words_of));
        let label = if labelled { super::label(&turn[0]) } else { String::new() };
        let mut rest = &words[..];
        while !rest.is_empty() {
            let words = rest.split_off(..next_cue(&label, rest)).unwrap_or_default();
            let start = ms(words[0].start);
            let end = ms(words[words.len() - 1].end);
            cues.push(Cue { start, end, speaker: turn[0].speaker_label(), lines: lines(&label, words) });
        }
    }
    cues.sort_by_key(|cue| cue.start);
    for i in 1..cues.len() {
        cues[i].start = cues[i].start.max(cues[i - 1].start + SHORTEST);
    }
    // A short cue lingers, but never into the next one or past the end.
    let mut next_start = ms(transcript.duration).max(cues.last().map_or(0, |last| last.start + SHORTEST));
    for cue in cues.iter_mut().rev() {
        cue.end = cue.end.clamp(cue.start + COMFORTABLE, cue.start + LONGEST).min(next_start);
        next_start = cue.start;
    }
    cues
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn transcript(segments: impl IntoIterator<Item = (f64, f64, Option<u32>, String)>) -> Transcript {
        let segments = segments.into_iter().map(|(start, end, speaker, text)| Segment {
            start,
            end,
            speaker,
            text,
            ..Segment::default()
        });
        Transcript { segments: segments.collect(), duration: 4_000.0, ..Transcript::default() }
    }

    #[test]
    fn markup_stays_text() {
        let transcript = transcript([(3_661.5, 3_663.0, Some(2), "<b>R&D\n\n--> {\\an8}".to_owned())]);
        assert_eq!(srt(&transcript), "1\n01:01:01,500 --> 01:01:03,000\nS2: &lt;b&gt;R&D --&gt; (\\an8)\n\n");
        assert_eq!(
            vtt(&transcript),
            "WEBVTT\n\n01:01:01.500 --> 01:01:03.000\n<v S2>&lt;b&gt;R&amp;D --&gt; {\\an8}\n\n"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn cues_keep_every_word_and_stay_readable(
            segments in prop::collection::vec((0.0..9.0f64, 0.0..20.0f64, prop::option::of(1..3u32), "([a-z]{1,12}[,.]? |[你好。]{1,9}|x{60}){1,30}"), 1..8),
        ) {
            let mut clock = 0.0;
            let transcript = transcript(segments.into_iter().map(|(step, length, speaker, text)| {
                clock += step;
                (clock, clock + length, speaker, text)
            }));
            let cues = cues(&transcript, false);
            let letters = |text: String| {
                let mut letters = Vec::from_iter(text.chars().filter(|c| *c != ' '));
                letters.sort();
                letters
            };
            let shown = cues.iter().map(|cue| cue.lines.concat()).collect();
            prop_assert_eq!(letters(shown), letters(transcript.segments.iter().map(|segment| segment.text.as_str()).collect()));
            prop_assert!(cues.iter().flat_map(|cue| [cue.start, cue.end]).is_sorted());
            prop_assert!(cues.iter().all(|cue| (SHORTEST..=LONGEST).contains(&(cue.end - cue.start)) && cue.lines.len() <= 2));
            prop_assert!(cues.iter().flat_map(|cue| &cue.lines).all(|line| (1..=LINE).contains(&columns(line))));
        }
    }
}
