//! Progress bars. They show only where stderr is a terminal.

use std::io::{self, IsTerminal};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::Level;

/// Steps of the bar for each recording.
const STEPS: f64 = 10_000.0;

fn bar(template: &str) -> ProgressBar {
    let target = if tracing::enabled!(Level::WARN) {
        ProgressDrawTarget::stderr()
    } else {
        ProgressDrawTarget::hidden()
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::with_draw_target(None, target)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

/// A callback for the bytes of a download or a conversion, so far and in all.
pub fn bytes() -> impl FnMut(u64, u64) {
    let bar = bar("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    move |done, total| {
        if bar.is_finished() {
            bar.reset();
        }
        bar.set_length(total);
        bar.set_position(done);
        // The next stage's notice needs the line.
        if done >= total {
            bar.finish_and_clear();
        }
    }
}

/// How far the work on all the recordings has come.
pub struct Progress {
    bar: ProgressBar,
    count: usize,
    /// Whether the bar shares a screen with the transcript.
    shares_screen: bool,
}

impl Progress {
    /// A stream shows its partial text instead.
    pub fn new(count: usize, is_live: bool) -> Self {
        let bar =
            if is_live { ProgressBar::hidden() } else { bar("{msg} {wide_bar} {percent}%, {eta} left") };
        bar.set_length((count as f64 * STEPS) as u64);
        Self { shares_screen: !bar.is_hidden() && io::stdout().is_terminal(), bar, count }
    }

    pub fn shares_screen(&self) -> bool {
        self.shares_screen
    }

    pub fn advance(&self, index: usize, done: f64, total: Option<f64>) {
        let file =
            if self.count > 1 { format!("file {} of {}, ", index + 1, self.count) } else { String::new() };
        self.bar.set_position(
            ((index as f64 + total.map_or(0.0, |total| (done / total).min(1.0))) * STEPS) as u64,
        );
        self.bar.set_message(format!("{file}{}:{:02}", done as u64 / 60, done as u64 % 60));
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}
