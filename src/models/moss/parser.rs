//! Parses `[start][Sxx]text[end]` as it is decoded. Whatever is not a tag in its place stays text.

/// No tag is longer, so a longer bracket is text.
const LONGEST_TAG: usize = 32;

/// A segment as the model wrote it. Its text is never empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub start: Option<f64>,
    pub end: Option<f64>,
    pub speaker: Option<u32>,
    pub text: String,
    /// Whether the model wrote a space before the text.
    pub is_spaced: bool,
}

#[derive(Default)]
pub struct Parser {
    /// Times and speaker of the open turn.
    open: Turn,
    /// Its text; bytes, since a character can span tokens.
    text: Vec<u8>,
    /// From an opening bracket on, while that may still become a tag.
    bracket: Vec<u8>,
    /// A time after the text, and where in `text` it starts. What follows decides whether it is a tag.
    pending: Option<(f64, usize)>,
    done: Vec<Turn>,
}

impl Parser {
    /// The turns that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Turn> {
        for &byte in bytes {
            if byte == b'[' || self.bracket.len() > LONGEST_TAG {
                self.flush_bracket();
            }
            if byte != b'[' && self.bracket.is_empty() {
                self.push_text(&[byte]);
                continue;
            }
            self.bracket.push(byte);
            if byte == b']' {
                self.close_bracket();
            }
        }
        std::mem::take(&mut self.done)
    }

    /// The last turns.
    pub fn finish(mut self) -> Vec<Turn> {
        // The stump of a tag that the token limit cut off is no word.
        let is_stump = self.bracket.iter().all(|byte| b"[S.:0123456789".contains(byte))
            && (self.pending.is_some() || !self.has_text() || self.bracket.contains(&b'.'));
        if !is_stump {
            self.flush_bracket();
        }
        let end = self.take_pending();
        self.close(end);
        self.done
    }

    fn has_text(&self) -> bool {
        !self.text.trim_ascii().is_empty()
    }

    fn flush_bracket(&mut self) {
        let bracket = std::mem::take(&mut self.bracket);
        self.push_text(&bracket);
    }

    fn push_text(&mut self, bytes: &[u8]) {
        if let Some((time, at)) = self.pending.filter(|_| !bytes.trim_ascii().is_empty()) {
            // Between words, `[3]` is text; `[3.20]` ends one turn and starts the next.
            if self.text[at..].contains(&b'.') && self.open.start.is_none_or(|start| time >= start) {
                let time = self.take_pending();
                let speaker = self.open.speaker;
                self.close(time);
                self.open = Turn { start: time, speaker, ..Turn::default() };
            }
            self.pending = None;
        }
        self.text.extend(bytes);
    }

    fn close_bracket(&mut self) {
        let inside = str::from_utf8(&self.bracket[1..self.bracket.len() - 1]).unwrap_or_default().trim();
        if let Some(speaker) =
            inside.strip_prefix('S').filter(|number| is_digits(number)).and_then(|number| number.parse().ok())
        {
            if self.has_text() {
                let time = self.take_pending();
                self.close(time);
                self.open.start = time;
            }
            self.open.speaker = Some(speaker);
        } else if let Some(time) = parse_time(inside) {
            if let Some(end) = self.take_pending() {
                self.close(Some(end));
            }
            if self.has_text() {
                self.pending = Some((time, self.text.len()));
                self.text.extend(&self.bracket);
            } else {
                self.open.start = Some(time);
            }
        } else {
            self.flush_bracket();
        }
        self.bracket.clear();
    }

    /// Makes the pending time a tag.
    fn take_pending(&mut self) -> Option<f64> {
        let (time, at) = self.pending.take()?;
        self.text.truncate(at);
        Some(time)
    }

    fn close(&mut self, end: Option<f64>) {
        let is_spaced = self.text.starts_with(b" ");
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.text)).trim().to_owned();
        let turn = Turn { end, text, is_spaced, ..std::mem::take(&mut self.open) };
        if !turn.text.is_empty() {
            self.done.push(turn);
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Seconds, `MM:SS` or `HH:MM:SS`, with or without a fraction.
fn parse_time(text: &str) -> Option<f64> {
    let field =
        |field: &str| is_digits(&field.replacen('.', "", 1)).then(|| field.parse::<f64>().ok()).flatten();
    text.splitn(3, ':').try_fold(0.0, |seconds, next| Some(60.0 * seconds + field(next)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    fn parse(text: &str, run: usize) -> Vec<Turn> {
        let mut parser = Parser::default();
        let turns: Vec<_> = text.as_bytes().chunks(run).flat_map(|bytes| parser.push(bytes)).collect();
        [turns, parser.finish()].concat()
    }

    #[test]
    fn each_way_of_straying_from_the_grammar() {
        for (output, expected) in [
            ("[0.48][S01]Welcome[1.66][2][S02] 你好 [3.5]", "0.48 1.66 1 Welcome | 2 3.5 2 你好"),
            ("[0.5] [S01] a [1.5]\n[1.6] [S01] b [2.0]", "0.5 1.5 1 a | 1.6 2 1 b"),
            ("[0.5][S01]a[1.5][S02]b", "0.5 1.5 1 a | 1.5 - 2 b"),
            ("[0.5]a[1.5][1.7]b[2.0]c", "0.5 1.5 - a | 1.7 2 - b | 2 - - c"),
            ("[S01]a[S02]b", "- - 1 a | - - 2 b"),
            ("before[1.0][S01]a[2.0]", "- 1 - before | 1 2 1 a"),
            (
                "[5.0][S01]see [3] and [laughs] a]b [[c [1.5] d[6.0]",
                "5 6 1 see [3] and [laughs] a]b [[c [1.5] d",
            ),
            ("[01:02.5][S10]a[1:00:00]", "62.5 3600 10 a"),
            ("[1.0][S01][2.0][2.0][S02]a[3.", "2 - 2 a"),
            ("just words [open", "- - - just words [open"),
        ] {
            let show = |value: Option<f64>| value.map_or("-".into(), |value| value.to_string());
            let line = |turn: &Turn| {
                format!(
                    "{} {} {} {}",
                    show(turn.start),
                    show(turn.end),
                    show(turn.speaker.map(f64::from)),
                    turn.text
                )
            };
            assert_eq!(parse(output, 1).iter().map(line).collect::<Vec<_>>().join(" | "), expected);
        }
    }

    #[test]
    fn a_turn_is_given_as_soon_as_the_next_one_starts() {
        let mut parser = Parser::default();
        assert_eq!((parser.push(b"[0.1][S01]a[0.9][1.0").len(), parser.push(b"]").len()), (0, 1));
    }

    proptest! {
        #![proptest_config(seeded(2_000))]

        #[test]
        fn no_word_is_lost_or_doubled_however_the_bytes_arrive(
            parts in prop::collection::vec(select(&["[", "]", "[S01]", "[S2", "[1.25]", "[7]", "[0.5", " ", "S", ".", "w", "w", "w"][..]), 0..40),
            run in 1..9usize,
        ) {
            // Each word is a character of its own, which takes three bytes.
            let word = |i: usize| char::from_u32(0x4e00 + i as u32).unwrap().to_string();
            let output: String = parts.iter().enumerate().map(|(i, &part)| if part == "w" { word(i) } else { part.into() }).collect();
            let words = |text: &str| text.chars().filter(|c| !c.is_ascii()).collect::<String>();
            let turns = parse(&output, run);
            prop_assert_eq!(turns.iter().map(|turn| words(&turn.text)).collect::<String>(), words(&output));
            prop_assert_eq!(turns, parse(&output, 1_000));
        }
    }
}
