//! Reading one window: its language, its prompt, the retries at higher temperatures, and its segments.

use super::Whisper;
use super::encoder::SAMPLES_PER_FRAME;
use crate::audio::{Piece, seconds};
use crate::decode::{Encoded, Job, Outcome, Probe, Search};
use crate::error::{Error, Result};
use crate::models::Context;
use crate::models::reading::{Reading, fault, plausible_tokens, segment};
use crate::models::words::Alignable;
use crate::options::Timestamps;
use crate::transcript::Segment;

/// Whisper's own thresholds.
const TEMPERATURE_STEP: f32 = 0.2;
const MIN_MEAN_LOG_PROB: f32 = -1.0;
const NO_SPEECH_PROBABILITY: f32 = 0.6;
/// A language that is less likely than this holds for its own piece only.
const SURE_OF_LANGUAGE: f32 = 0.5;

pub async fn read(model: &Whisper, context: &Context<'_>, piece: &Piece) -> Result<Reading> {
    let (Whisper { tokens, .. }, options) = (model, context.options);
    let earlier_text = earlier_text(model, context, piece)?;
    let audio = model.encode(context, &piece.samples).await?;
    let (timed, mut task) = (options.timestamps != Timestamps::None, vec![tokens.start]);
    if !tokens.languages.is_empty() {
        let verb = tokens.translate.filter(|_| options.translate).unwrap_or(tokens.transcribe);
        task.extend([language(model, context, &audio).await?, verb]);
    }
    let untimed_task = [&task[..], &[tokens.no_timestamps]].concat();
    let prompt = [&earlier_text[..], if timed { &task } else { &untimed_task }].concat();
    let mut job = context.job(audio.clone(), prompt, plausible_tokens(piece));
    job.rules.extend(tokens.transcript_rules(timed.then_some(model.encoder.frames)));
    job.probe = Some(Probe { position: earlier_text.len(), token: tokens.no_speech });
    let is_single_try = options.plain || context.live.borrow().is_partial;
    let outcome = if is_single_try {
        Some(context.decode(job).await?)
    } else {
        decode_with_fallback(context, job, piece).await?
    };
    let Some(outcome) = outcome else { return Ok(Reading::default()) };
    let (segments, tokens) = segments(model, context, piece, &outcome);
    let heads = model.alignment_heads.clone();
    let alignable =
        Some(Alignable { audio, samples_per_frame: SAMPLES_PER_FRAME, prompt: untimed_task, heads, tokens });
    Ok(Reading { segments, alignable, ..Reading::untimed(context, piece, &outcome) })
}

async fn language(model: &Whisper, context: &Context<'_>, audio: &Encoded) -> Result<u32> {
    let languages = &model.tokens.languages;
    let detect = async || {
        let job = Job {
            rules: model.tokens.language_rules(),
            scored: true,
            ..Job::greedy(audio.clone(), vec![model.tokens.start], 1)
        };
        let Outcome { tokens, mean_log_prob, .. } = context.decode_aside(job).await?;
        let found = languages.iter().find(|language| tokens == [language.1]).unwrap_or(&languages[0]);
        Ok((found.0.clone(), mean_log_prob.exp() >= SURE_OF_LANGUAGE))
    };
    let code = context.language(detect).await?;
    let token = languages.iter().find(|language| language.0 == code).map(|language| language.1);
    token.ok_or_else(|| Error::Unsupported(format!("the model has no token for the language {code:?}")))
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

/// Tries ever higher temperatures while the text loops or is unlikely. `None` means no speech.
async fn decode_with_fallback(context: &Context<'_>, mut job: Job, piece: &Piece) -> Result<Option<Outcome>> {
    let (mut temperature, mut attempts) = (context.options.temperature, Vec::new());
    loop {
        let outcome = context.decode(job.clone()).await?;
        let unlikely = outcome.mean_log_prob < MIN_MEAN_LOG_PROB;
        if unlikely && outcome.probed > NO_SPEECH_PROBABILITY {
            return Ok(None);
        }
        let sound = fault(context, piece, &outcome).is_none();
        // Sampling would shake off repeats that were really spoken; reading shorter pieces tells the two apart.
        let is_final = if sound {
            !unlikely
        } else {
            context.options.is_limited() || outcome.ended && context.may_split(piece)
        };
        temperature += TEMPERATURE_STEP;
        attempts.push((sound, outcome));
        if is_final || temperature > 1.01 {
            let best = attempts
                .into_iter()
                .max_by(|a, b| a.0.cmp(&b.0).then(a.1.mean_log_prob.total_cmp(&b.1.mean_log_prob)));
            return Ok(best.map(|best| best.1));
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
