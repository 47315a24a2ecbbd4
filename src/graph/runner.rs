//! Lowering graphs, running them, and reading their results.

use std::cell::RefCell;

use super::feed::{Feed, Feeds};
use super::spares::Spares;
use super::{Cache, Graph, Heads, Meter, Op, Positions, Reach, Record, Span, Taps, Tensor, stock, tuned};
use crate::error::{Error, Result};
use crate::ggml::{self, Backend, Context, DType};
use crate::kernels::{CacheLayout, Isa, LANES};

/// A graph with no more rows than this is a step, which is too short to pause in.
const FEW_ROWS: usize = 64;

/// Which code computes a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    /// `Tuned` on a processor that it has vector code for, and otherwise `Ggml`.
    #[default]
    Auto,
    /// This crate's fused kernels.
    Tuned,
    /// ggml's stock ops: slower, and the reference.
    Ggml,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lowering {
    Stock,
    Tuned(Isa),
}

impl Lowering {
    pub fn choose(kernels: Kernels) -> Result<Self> {
        ggml::init()?;
        Ok(match kernels {
            Kernels::Ggml => Self::Stock,
            Kernels::Auto if Isa::best() == Isa::SCALAR => Self::Stock,
            _ => Self::Tuned(Isa::best()),
        })
    }
}

/// Where a result lies in one of a ggml graph's outputs.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub output: usize,
    pub offset: usize,
    pub stride: usize,
}

/// A matrix in main memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Row after row.
    pub values: Vec<f32>,
    /// The number of columns.
    pub width: usize,
}

impl Array {
    pub fn transposed(&self) -> Self {
        let values =
            (0..self.width).flat_map(|column| self.values[column..].iter().step_by(self.width)).copied();
        Self { values: values.collect(), width: self.values.len() / self.width }
    }
}

/// The graph that the backend holds, and the latest record that it computed.
struct Program {
    record: Record,
    feeds: Vec<Feed>,
    places: Vec<Place>,
}

/// Runs graphs, one at a time, on its own threads.
pub struct Runner {
    lowering: Lowering,
    cache_type: DType,
    backend: Backend,
    program: Option<Program>,
    pause: Option<Box<dyn FnMut() + Send>>,
    meter: Option<Meter>,
    spares: Spares,
    /// Present while gates are being recorded.
    pub log: Option<Log>,
}

#[derive(Default)]
pub struct Log {
    pub taps: Vec<(String, Array)>,
    /// The ggml nodes of each graph that was built.
    pub ops: Vec<String>,
}

impl Runner {
    pub fn new(lowering: Lowering, cache_type: DType, threads: usize) -> Result<Self> {
        Ok(Self {
            lowering,
            cache_type,
            backend: Backend::cpu(threads)?,
            program: None,
            pause: None,
            meter: None,
            spares: Spares::default(),
            log: None,
        })
    }

    /// Has `pause` called every few milliseconds within a large graph.
    pub fn pause_with(&mut self, pause: impl FnMut() + Send + 'static) {
        self.pause = Some(Box::new(pause));
    }

    pub fn meter_with(&mut self, meter: Option<Meter>) {
        (self.meter, self.program) = (meter, None);
    }

    /// Whether gates or a profile are being recorded.
    pub fn is_watched(&self) -> bool {
        self.log.is_some() || self.meter.is_some()
    }

    pub fn graph(&self) -> Graph {
        self.graph_with(Taps::First)
    }

    pub fn graph_with(&self, taps: Taps) -> Graph {
        Graph { record: RefCell::default(), taps: if self.log.is_some() { taps } else { Taps::Off } }
    }

    /// An empty cache for one sequence.
    pub fn cache(&self, heads: Heads, layers: usize, positions: usize) -> Result<Cache> {
        Cache::new(self.layout(heads, layers, positions))
    }

    /// A cache for the rows of `x`, which are a whole sequence, and their positions in it.
    pub fn sequence<'g>(
        &mut self,
        x: Tensor<'g>,
        heads: Heads,
        layers: usize,
    ) -> Result<(Cache, Positions<'g>)> {
        // The last graph would hold on to its caches.
        self.program = None;
        self.backend.unload();
        let cache = self.spares.take(CacheLayout { is_whole: true, ..self.layout(heads, layers, x.rows) })?;
        let at = x.graph.positions(vec![Span::append(&cache, 0, x.rows)], Reach::ALL);
        Ok((cache, at))
    }

    fn layout(&self, heads: Heads, layers: usize, positions: usize) -> CacheLayout {
        let (strips, width) = match self.lowering {
            Lowering::Stock => (1, heads.keys * heads.padded_dim),
            Lowering::Tuned(_) => (heads.keys, heads.dim),
        };
        let capacity = positions.next_multiple_of(LANES);
        CacheLayout { layers, strips, width, capacity, is_whole: false, dtype: self.cache_type }
    }

    /// Computes `outputs`, and whatever the graph stores in caches.
    pub fn run(&mut self, graph: &Graph, outputs: &[Tensor]) -> Result<()> {
        let record =
            Record { outputs: outputs.iter().map(|tensor| tensor.id).collect(), ..graph.record.take() };
        if let Some(problem) = &record.mismatch {
            return Err(Error::Model(format!("the model's dimensions are inconsistent: {problem}")));
        }
        if record.nodes.is_empty() {
            return Ok(());
        }
        let program = match self.program.take().filter(|program| self.serves(program, &record)) {
            Some(program) => Program { record, ..program },
            None => self.lower(record)?,
        };
        let Program { record, feeds, .. } = &program;
        let is_step = record.nodes.iter().all(|node| node.rows <= FEW_ROWS);
        let pause = self.pause.as_mut().filter(|_| !is_step);
        self.backend.use_threads(record.useful_threads());
        self.backend.run(feeds.iter().map(|feed| feed.bytes(record)), pause)?;
        self.meter.iter().for_each(|meter| meter.end_graph(is_step));
        // A graph that failed is not kept.
        let taps = self.program.insert(program).record.taps.clone();
        for (i, (name, _)) in taps.into_iter().enumerate() {
            self.keep_tap(name, self.array(outputs.len() + i), graph.taps);
        }
        Ok(())
    }

    /// The rows of an output of the last run.
    pub fn rows(&self, output: usize) -> impl Iterator<Item = &[f32]> {
        let Program { record, places, .. } = self.program.as_ref().expect("outputs are read after a run");
        let (place, node) = (places[output], &record.nodes[record.results().nth(output).unwrap_or_default()]);
        let values = &self.backend.output(place.output)[place.offset..];
        values.chunks(place.stride).take(node.rows).map(|row| &row[..node.width])
    }

    pub fn array(&self, output: usize) -> Array {
        let rows: Vec<_> = self.rows(output).collect();
        Array { width: rows[0].len(), values: rows.concat() }
    }

    pub fn keep_tap(&mut self, name: String, array: Array, taps: Taps) {
        let Some(log) = &mut self.log else { return };
        match log.taps.iter_mut().find(|tap| tap.0 == name) {
            Some((_, earlier)) if taps == Taps::Append => earlier.values.extend(array.values),
            Some(_) => {}
            None => log.taps.push((name, array)),
        }
    }

    /// Whether the two differ only in what is fed to the graph.
    fn serves(&self, program: &Program, new: &Record) -> bool {
        let old = &program.record;
        let same_batch = |(a, b): (&super::Batch, &super::Batch)| {
            let same_span = |(x, y): (&Span, &Span)| {
                let same_view = self.lowering != Lowering::Stock || a.viewed_keys(x) == b.viewed_keys(y);
                x.cache == y.cache && x.rows == y.rows && same_view
            };
            a.reach == b.reach
                && a.spans.len() == b.spans.len()
                && a.spans.iter().zip(&b.spans).all(same_span)
        };
        old.nodes == new.nodes
            && old.results().eq(new.results())
            && old.batches.iter().zip(&new.batches).all(same_batch)
    }

    fn lower(&mut self, record: Record) -> Result<Program> {
        // More than either lowering makes of a node.
        let most_tensors = |node: &super::Node| match node.op {
            Op::Store(site) | Op::Attend(site) => 16 * (1 + record.batches[site.batch].spans.len()),
            _ => 12,
        };
        let context = Context::new(record.nodes.iter().map(most_tensors).sum::<usize>() + 1)?;
        let mut feeds = Feeds { context: &context, record: &record, made: Vec::new() };
        let places = match self.lowering {
            Lowering::Stock => stock::lower(&mut feeds),
            Lowering::Tuned(isa) => tuned::lower(&mut feeds, isa, self.meter.clone()),
        };
        let feeds = feeds.made.into_iter().map(|made| made.0).collect();
        if let Some(log) = &mut self.log {
            log.ops.extend(context.describe());
        }
        self.backend.load(context)?;
        self.spares.trim();
        Ok(Program { record, feeds, places })
    }
}
