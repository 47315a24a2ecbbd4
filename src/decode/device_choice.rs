//! Having a device apply restrictions and choose each row's token, so that a few numbers leave it in place of a
//! vocabulary's logits.

use super::logits::{Restriction, log_sum_exp};
use super::search::Prediction;
use crate::graph::Tensor;

/// The forbidden tokens are padded to so many for each row, so that one graph serves many steps.
const TOKENS_PER_ROW: usize = 128;

/// A row for [`read`], for each row of `logits` and its restriction. Those that sum must do so from the same token.
pub fn choose<'g>(mut logits: Tensor<'g>, restrictions: &[&Restriction]) -> Tensor<'g> {
    let width = logits.width;
    for i in 0..restrictions.iter().map(|own| own.ranges.len()).max().unwrap_or(0) {
        let range =
            |own: &&Restriction| own.ranges.get(i).map_or(0..0, |range| range.start..range.end.min(width));
        logits = logits.forbid_ranges(restrictions.iter().map(range));
    }
    let rows = restrictions.iter().zip((0..).step_by(width));
    let mut tokens =
        Vec::from_iter(rows.flat_map(|(own, start)| own.tokens.iter().map(move |token| start + token)));
    if let Some(&any) = tokens.first() {
        tokens.resize(tokens.len().next_multiple_of(TOKENS_PER_ROW * logits.rows), any);
        logits = logits.forbid_each(&tokens);
    }
    let Some(split) = restrictions.iter().find_map(|own| own.summed_from) else { return logits.best() };
    let first_summed = logits.graph.input(vec![split as f32; logits.rows], 1);
    logits.columns(0..split).best().beside(logits.columns(split..width).best()).beside(first_summed)
}

/// The likeliest token of some logits, and the log of their sum.
struct Leader {
    token: f32,
    logit: f32,
    total: f32,
}

impl Leader {
    fn new([token, logit, probability]: [f32; 3]) -> Self {
        Self { token, logit, total: logit - probability.ln() }
    }

    fn among(&self, total: f32) -> Prediction<'static> {
        Prediction::Best { token: self.token as u32, log_prob: self.logit - total }
    }
}

/// What a greedy search makes of logits that `restriction` has been applied to.
pub fn read(row: &[f32], restriction: &Restriction) -> Prediction<'static> {
    let (leaders, split) = row.as_chunks::<3>();
    let first = Leader::new(leaders[0]);
    let Some(&summed) = leaders.get(1) else { return first.among(first.total) };
    let mut summed = Leader::new(summed);
    summed.token += split[0];
    let is_first_forbidden = restriction.summed_from.is_some() && summed.total > first.logit;
    let total = if is_first_forbidden { summed.total } else { log_sum_exp(&[first.total, summed.total]) };
    if is_first_forbidden || summed.logit > first.logit { summed.among(total) } else { first.among(total) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::decode::logits::argmax;
    use crate::ggml::DType;
    use crate::graph::{Lowering, Runner};

    const WIDTH: usize = 40;

    fn restriction() -> impl Strategy<Value = Restriction> {
        // The last token stays allowed.
        let tokens = prop::collection::vec(0..WIDTH as u32 - 1, 0..4);
        let ranges = prop::collection::vec((0..WIDTH, 0..WIDTH).prop_map(|(start, end)| start..end), 0..4);
        (tokens, ranges, prop::option::of(Just(25))).prop_map(|(tokens, ranges, summed_from)| Restriction {
            tokens,
            ranges,
            summed_from,
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_graph_chooses_as_the_processor_does(
            rows in prop::collection::vec((prop::collection::vec(-6.0..6.0_f32, WIDTH), restriction()), 1..5),
        ) {
            let mut runner = Runner::new(Lowering::Stock, DType::F32, 1, || Ok(1)).unwrap();
            let graph = runner.graph();
            let logits = graph.input(rows.iter().flat_map(|row| row.0.clone()).collect(), WIDTH);
            runner.run(&graph, &[choose(logits, &Vec::from_iter(rows.iter().map(|row| &row.1)))]).unwrap();
            for ((mut logits, restriction), chosen) in rows.into_iter().zip(runner.rows(0)) {
                restriction.apply(&mut logits);
                let best = argmax(&logits).unwrap();
                let Prediction::Best { token, log_prob } = read(chosen, &restriction) else { unreachable!() };
                prop_assert_eq!(token as usize, best);
                prop_assert!((log_prob - logits[best] + log_sum_exp(&logits)).abs() < 1e-4);
            }
        }
    }
}
