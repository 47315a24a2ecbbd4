//! Reading one window: its language, its prompt, the retries at higher temperatures, and its segments.

use super::encoder::SAMPLES_PER_FRAME;
use super::{Whisper, language};
use crate::audio::{Piece, seconds};
use crate::decode::{Encoded, Job, Outcome, Probe, Search};
use crate::error::{Error, Result};
use crate::models::Context;
use crate::models::loops::plausible_tokens;
use crate::models::reading::{Fault, Reading, Request, decode, forbid_early_end, segment};
use crate::models::words::Alignable;
use crate::options::Timestamps;
use crate::transcript::Segment;

/// The reference's.
const TEMPERATURE_STEP: f32 = 0.2;

pub async fn read(
    model: &Whisper,
    context: &Context<'_>,
    piece: &Piece,
    request: Request,
) -> Result<Reading> {
    let Whisper { tokens, .. } = model;
    let options = context.options;
    // Given a scrap or a noise, Whisper tends to repeat its prompt.
    let is_prompted = request != Request::Trial || context.is_partial();
    let earlier_text = if is_prompted { earlier_text(model, context, piece)? } else { Vec::new() };
    let audio = model.encode(context, &piece.samples).await?;
    let may_change = request == Request::Speech && options.language.is_none() && !tokens.languages.is_empty();
    if may_change && let Some(cut) = language::find_change(model, context, &audio, piece)? {
        return Ok(Reading { language_change: Some(cut), ..Reading::default() });
    }
    let language = choose_language(model, context, &audio, piece, request)?;
    let mut task = vec![tokens.start];
    if let Some((_, token)) = language {
        task.extend([*token, tokens.translate.filter(|_| options.translate).unwrap_or(tokens.transcribe)]);
    }
    let is_timed = options.timestamps != Timestamps::None;
    let untimed_task = [&task[..], &[tokens.no_timestamps]].concat();
    let prompt = [&earlier_text[..], if is_timed { &task } else { &untimed_task }].concat();
    let mut job = context.job(audio.clone(), prompt, plausible_tokens(piece.duration()));
    job.rules.extend(tokens.transcript_rules(is_timed.then_some(model.encoder.frames)));
    job.probe = Some(Probe { position: earlier_text.len(), token: tokens.no_speech });
    let (outcome, fault) = if request == Request::Forced {
        // A timestamp comes before the word.
        job.rules.push(forbid_early_end(tokens.end, 1 + usize::from(is_timed)));
        decode_with_fallback(context, job, piece).await?
    } else {
        decode(context, job, piece, request).await?
    };
    let (mut segments, tokens) = segments(model, context, piece, &outcome);
    segments.iter_mut().for_each(|segment| segment.language = language.map(|(code, _)| code.clone()));
    let heads = model.alignment_heads.clone();
    let alignable =
        Some(Alignable { audio, samples_per_frame: SAMPLES_PER_FRAME, prompt: untimed_task, heads, tokens });
    Ok(Reading { segments, alignable, ..Reading::untimed(context, piece, &outcome, fault) })
}

/// The code and the token of the caller's language, or of the detected one. `None` for an English-only model.
fn choose_language<'m>(
    model: &'m Whisper,
    context: &Context,
    audio: &Encoded,
    piece: &Piece,
    request: Request,
) -> Result<Option<&'m (String, u32)>> {
    let languages = &model.tokens.languages;
    match &context.options.language {
        _ if languages.is_empty() => Ok(None),
        None => Ok(languages.get(language::detect(model, context, audio, piece, request)?)),
        Some(code) => match languages.iter().find(|language| language.0 == *code) {
            None => Err(Error::Unsupported(format!("the model has no token for the language {code:?}"))),
            known => Ok(known),
        },
    }
}

/// The user's prompt and the transcript so far, as far as they apply and fit into half the context.
fn earlier_text(model: &Whisper, context: &Context, piece: &Piece) -> Result<Vec<u32>> {
    let (options, room) = (context.options, (model.shape.positions / 2).saturating_sub(1));
    let encode = |text: &str| match text.trim() {
        "" => Ok(Vec::new()),
        text => context.tokenizer.encode(&format!(" {text}")),
    };
    let last = |tokens: Vec<u32>, count: usize| tokens[tokens.len().saturating_sub(count)..].to_vec();
    let is_first = context.is_first(piece);
    let prompt = encode(options.initial_prompt.as_deref().unwrap_or_default())?;
    if prompt.len() > room && !context.warned.replace(true) {
        tracing::warn!("the prompt has {} tokens; only its last {room} are used", prompt.len());
    }
    let history =
        if options.condition_on_previous { encode(&context.recent_text.borrow())? } else { Vec::new() };
    let text = if options.prompt_every_window {
        let prompt = last(prompt, room);
        let history = last(history, room - prompt.len());
        [prompt, history].concat()
    } else if is_first || options.condition_on_previous {
        last([prompt, history].concat(), room)
    } else {
        Vec::new()
    };
    Ok(if text.is_empty() { text } else { [vec![model.tokens.previous], text].concat() })
}

/// The last resort: ever higher temperatures while the text loops. Sampling would also shake off
/// repeats that were really spoken, so shorter pieces are tried first.
async fn decode_with_fallback(
    context: &Context<'_>,
    mut job: Job,
    piece: &Piece,
) -> Result<(Outcome, Option<Fault>)> {
    let mut temperature = context.options.temperature;
    loop {
        let (outcome, fault) = decode(context, job.clone(), piece, Request::Forced).await?;
        temperature += TEMPERATURE_STEP;
        if fault != Some(Fault::Loop) || temperature > 1.01 {
            return Ok((outcome, fault));
        }
        // Without a search to undo them, the vocabulary's false starts would stand.
        job.rules.retain(|rules| context.bias.as_ref().is_none_or(|bias| !std::rc::Rc::ptr_eq(bias, rules)));
        job.search = Search::Sample(temperature);
    }
}

/// Splits the tokens at their timestamps, into segments and the tokens of each. Text that lacks a
/// timestamp reaches as far as it can.
fn segments(
    model: &Whisper,
    context: &Context,
    piece: &Piece,
    outcome: &Outcome,
) -> (Vec<Segment>, Vec<Vec<(u32, f32)>>) {
    let time = |(token, _): &(u32, f32)| {
        let frame = token
            .checked_sub(model.tokens.first_time)
            .filter(|_| context.options.timestamps != Timestamps::None)?;
        Some(piece.end().min(piece.start() + seconds(frame as usize * SAMPLES_PER_FRAME)))
    };
    let mut reached = piece.start();
    let timed = |run: &[(u32, f32)]| {
        let (end, ids) = (
            run.last().and_then(time).unwrap_or(piece.end()),
            Vec::from_iter(run.iter().map(|token| token.0)),
        );
        let start = std::mem::replace(&mut reached, end);
        (!context.tokenizer.text(&ids).is_empty())
            .then(|| (segment(context, outcome, ids, start, end), run.to_vec()))
    };
    outcome.scored_tokens().split_inclusive(|token| time(token).is_some()).filter_map(timed).unzip()
}
