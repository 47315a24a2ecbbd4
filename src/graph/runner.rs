//! Lowering graphs, running them, and reading their results.

use std::cell::RefCell;
use std::sync::Arc;

use super::cache_pool::CachePool;
use super::feed::Feeds;
use super::groups::{Group, in_steps};
use super::program::{KeptPrograms, Program, Shapes, shapes_of};
use super::record::{Batch, Node, Op, Record};
use super::slab_pool::SlabPool;
use super::{
    Array, Cache, DeviceWeights, GateLog, Graph, Heads, Meter, Positions, Reach, Span, Taps, Tensor, stock,
    tuned,
};
use crate::error::{Error, Result, catch_panic};
use crate::ggml::{Context, DType, Device, Executor};
use crate::kernels::{CacheLayout, Isa, LANES};

/// As many windows of Whisper's encoder fill any GPU.
const WINDOWS_ON_A_DEVICE: usize = 8;

#[derive(Clone)]
pub enum Lowering {
    Stock,
    Tuned(Isa),
    /// Stock ops, on the device that holds the weights.
    Device(Arc<DeviceWeights>),
}

impl Lowering {
    fn weights(&self) -> Option<&DeviceWeights> {
        if let Self::Device(weights) = self { Some(weights) } else { None }
    }

    pub fn device(&self) -> Option<Device> {
        self.weights().map(|weights| weights.device)
    }
}

/// Runs graphs, one at a time, on its own threads.
pub struct Runner {
    lowering: Lowering,
    cache_type: DType,
    executor: Executor,
    /// That of the executor's graph.
    program: Option<Program>,
    kept: RefCell<KeptPrograms>,
    cache_pool: CachePool,
    slab_pool: RefCell<SlabPool>,
    /// Says how many threads it may use now. It can block, and its error ends the run.
    allowed_threads: Box<dyn FnMut() -> Result<usize> + Send>,
    /// Present while a profile is being recorded.
    pub meter: Option<Meter>,
    /// Present while gates are being recorded.
    pub gate_log: Option<GateLog>,
}

impl Runner {
    /// It starts with so many `threads`, and asks `allowed_threads` before it computes.
    pub fn new(
        lowering: Lowering,
        cache_type: DType,
        threads: usize,
        allowed_threads: impl FnMut() -> Result<usize> + Send + 'static,
    ) -> Result<Self> {
        Ok(Self {
            executor: Executor::new(lowering.device(), threads)?,
            lowering,
            cache_type,
            program: None,
            kept: RefCell::default(),
            cache_pool: CachePool::default(),
            slab_pool: RefCell::default(),
            allowed_threads: Box::new(allowed_threads),
            meter: None,
            gate_log: None,
        })
    }

    /// Has `work` run the graphs of another model, which is on the same device.
    pub fn with_lowering<T>(
        &mut self,
        lowering: &Lowering,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let own = std::mem::replace(&mut self.lowering, lowering.clone());
        let result = catch_panic(|| work(self));
        self.lowering = own;
        result
    }

    pub fn graph(&self) -> Graph {
        self.graph_with(Taps::First)
    }

    pub fn graph_with(&self, taps: Taps) -> Graph {
        Graph {
            record: RefCell::default(),
            taps: if self.gate_log.is_some() { taps } else { Taps::Off },
            is_step: false,
        }
    }

    /// An empty cache for one sequence. Only this runner may use it, since on a device it shares its buffer.
    pub fn cache(&self, heads: Heads, layers: usize, positions: usize) -> Result<Cache> {
        self.cache_like(self.layout(heads, layers, positions))
    }

    /// The same, with at least the room of another.
    pub fn cache_like(&self, layout: CacheLayout) -> Result<Cache> {
        let Some(device) = layout.device else { return Cache::new(layout) };
        self.slab_pool.borrow_mut().take(device, layout, || drop(self.kept.take()))
    }

    /// An empty cache that can go on to other runners.
    pub fn portable_cache(&self, heads: Heads, layers: usize, positions: usize) -> Result<Cache> {
        Cache::new(self.layout(heads, layers, positions))
    }

    /// The capacity to give a cache that `needs` so many positions now, and `most` in the end. Main
    /// memory is free until it is touched, but the system refuses a reservation far beyond its size.
    pub fn capacity(&self, needs: usize, most: usize) -> usize {
        if self.is_device() { in_steps(needs) } else { most.min(2 * needs + 512).max(needs) }
    }

    /// Has a device keep room for so many sequences at once, if they fit.
    pub fn expect_batch(&mut self, size: usize) {
        self.slab_pool.get_mut().most_cells = size;
    }

    pub fn is_device(&self) -> bool {
        self.lowering.device().is_some()
    }

    pub fn windows_at_once(&self) -> usize {
        if self.is_device() { WINDOWS_ON_A_DEVICE } else { 1 }
    }

    /// A cache for each whole sequence, and the positions of their rows, one sequence after the other.
    pub fn sequences<'g>(
        &mut self,
        graph: &'g Graph,
        lengths: &[usize],
        heads: Heads,
        layers: usize,
        reach: Reach,
    ) -> Result<(Vec<Cache>, Positions<'g>)> {
        let caches = self.whole_caches(lengths, heads, layers)?;
        let spans = caches.iter().zip(lengths).map(|(cache, &len)| Span::append(cache, 0, len)).collect();
        Ok((caches, graph.positions(spans, reach)))
    }

    /// A cache for each sequence, which one graph will fill.
    pub fn whole_caches(&mut self, lengths: &[usize], heads: Heads, layers: usize) -> Result<Vec<Cache>> {
        let whole = |&len: &usize| CacheLayout { is_whole: true, ..self.layout(heads, layers, len) };
        let layouts = Vec::from_iter(lengths.iter().map(whole));
        if self.is_device() {
            return layouts.into_iter().map(|layout| self.cache_like(layout)).collect();
        }
        // The last graph would hold on to its caches.
        self.program = None;
        self.executor.unload();
        layouts.into_iter().map(|layout| self.cache_pool.take(layout)).collect()
    }

    fn layout(&self, heads: Heads, layers: usize, positions: usize) -> CacheLayout {
        let (strips, width) = match &self.lowering {
            Lowering::Stock => (1, heads.keys * heads.padded_dim),
            Lowering::Tuned(_) => (heads.keys, heads.dim),
            Lowering::Device(weights) => {
                (1, heads.keys * weights.flash_size(heads.dim, self.cache_type).unwrap_or(heads.dim))
            }
        };
        let capacity = positions.next_multiple_of(LANES);
        let device = self.lowering.device();
        CacheLayout { layers, strips, width, capacity, is_whole: false, device, dtype: self.cache_type }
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
        let is_stock = !matches!(self.lowering, Lowering::Tuned(_));
        let groups = is_stock.then(|| Vec::from_iter(record.batches.iter().map(Batch::groups)));
        let shapes = groups.as_deref().map(shapes_of);
        let groups = groups.unwrap_or_default();
        let mut program = match self.reuse_program(&record, &shapes) {
            Some(program) => program,
            None => self.lower(&record, &groups, shapes, graph.is_step)?,
        };
        let inputs = program.feeds.iter().map(|feed| feed.bytes(&record, &groups));
        self.executor.run(inputs, record.workload(), &mut self.allowed_threads)?;
        program.record = record;
        if self.is_device() {
            // The spans would keep their cells from being used again.
            program.record.batches.clear();
        }
        if let Some(meter) = &self.meter {
            meter.end_graph(graph.is_step);
        }
        // A graph that failed is not kept.
        let taps = self.program.insert(program).record.taps.clone();
        if let Some(log) = &self.gate_log {
            for (i, (name, _)) in taps.into_iter().enumerate() {
                log.keep(name, self.array(outputs.len() + i), graph.taps);
            }
        }
        Ok(())
    }

    /// The rows of an output of the last run.
    pub fn rows(&self, output: usize) -> impl Iterator<Item = &[f32]> {
        let Program { record, places, .. } = self.program.as_ref().expect("outputs are read after a run");
        let place = places[output];
        let node = &record.nodes[record.results().nth(output).unwrap_or_default()];
        let values = &self.executor.output(place.output)[place.offset..];
        values.chunks(place.stride).take(node.rows).map(|row| &row[..node.width])
    }

    pub fn array(&self, output: usize) -> Array {
        let rows: Vec<_> = self.rows(output).collect();
        Array { width: rows[0].len(), values: rows.concat() }
    }

    /// The last program or a kept one, loaded, if one serves. If none does, the executor is left free.
    fn reuse_program(&mut self, record: &Record, shapes: &Shapes) -> Option<Program> {
        if let Some(last) = self.program.take_if(|last| last.serves(record, shapes)) {
            return Some(last);
        }
        let found = self.kept.get_mut().take(record, shapes);
        if let (Some(last), Some(graph)) = (self.program.take(), self.executor.unload()) {
            self.kept.get_mut().keep(last, graph);
        }
        let (program, graph) = found?;
        self.executor.reload(graph);
        Some(program)
    }

    fn lower(
        &mut self,
        record: &Record,
        groups: &[Vec<Group>],
        shapes: Shapes,
        is_step: bool,
    ) -> Result<Program> {
        // More than either lowering makes of a node.
        let most_tensors = |node: &Node| match &node.op {
            Op::Attend(site, Some(_)) => 40 * (1 + record.batches[site.batch].spans.len()),
            Op::Store(site) | Op::Attend(site, None) => 28 * (1 + record.batches[site.batch].spans.len()),
            Op::Depthwise(taps, _) => 12 + 2 * taps.len() / node.width,
            Op::Conv2d(_) | Op::Best | Op::ForbidRange => 20,
            _ => 12,
        };
        let context = Context::new(record.nodes.iter().map(most_tensors).sum::<usize>() + 1)?;
        let mut feeds = Feeds { context: &context, record, groups, made: Vec::new() };
        let places = match self.lowering {
            Lowering::Tuned(isa) => tuned::lower(&mut feeds, isa, self.meter.clone()),
            _ => stock::lower(&mut feeds, self.lowering.weights()),
        };
        let feeds = feeds.made.into_iter().map(|(feed, _)| feed).collect();
        if let Some(log) = &self.gate_log {
            log.entries().ops.extend(context.nodes().map(|node| node.describe()));
        }
        // A step needs little memory, so a device can keep many.
        self.executor.load(context, is_step && self.is_device())?;
        self.cache_pool.trim();
        Ok(Program { record: Record::default(), shapes, feeds, places })
    }
}
