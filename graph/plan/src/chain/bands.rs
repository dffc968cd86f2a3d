//! The operator that stands for chained steps. Each thread takes a band of one image through all of them.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use mxrs_base::geometry::{Divisor, Geometry, Layout};
use mxrs_base::random::Stream;
use mxrs_cpu::conv::Method;
use mxrs_cpu::memory::parallel_with_scratch;
use mxrs_engine::sequentially;
use mxrs_ops::kernel::Statistic;
use mxrs_ops::operator::{Attributes, Call, Kernel, Operator, Specs};
use mxrs_ops::{Op, Result};
use mxrs_storage::{Context, Spec, View, ViewMut};
use smallvec::{SmallVec, smallvec};

use crate::program::{Program, Step};

/// Its inputs are those of its steps, less the images that they hand on.
#[derive(Debug)]
pub(super) struct Chain {
    pub(super) bands: Vec<Band>,
    pub(super) output: Spec,
    /// Without the rows that are computed twice.
    pub(super) flops: f64,
}

/// The steps, cut down to what some rows of the last one's output need.
#[derive(Debug)]
pub(super) struct Band {
    links: Vec<Link>,
    /// The rows of each plane that are gathered first, if the chain starts on channels-first images.
    planar_rows: Option<Range<usize>>,
    /// Those of the first step's output.
    first_rows: Range<usize>,
    sequel: Option<Sequel>,
    pub(super) flops: f64,
}

/// What is left of a band's first step for a thread that has just done the band above, and so has some of its rows.
#[derive(Debug)]
struct Sequel {
    /// The bytes of those rows in the thread's buffer.
    kept: Range<usize>,
    rest: Box<Band>,
}

#[derive(Debug)]
struct Link {
    op: Op,
    /// Each with the row that it starts at, if it is a part of an image.
    inputs: Vec<(Spec, Option<usize>)>,
    output: Spec,
}

fn part_of(images: &Spec, axis: usize, rows: &Range<usize>) -> Option<Spec> {
    let mut shape = Some(images.shape().clone()).filter(|shape| shape.len() == 4)?;
    (shape[0], shape[axis]) = (1, rows.len());
    Spec::new(shape, images.dtype()).ok()
}

/// A kernel that computes some rows of one channels-last image.
struct Banded {
    /// Its further images, such as a residual, have the rows of its output.
    op: Op,
    /// The rows of the first input that it takes.
    reads: Range<usize>,
    /// Whether that input has its channels first.
    planar: bool,
}

fn banded(kernel: Kernel, rows: &Range<usize>) -> Option<Banded> {
    match kernel {
        // Winograd's weights are too large to stay in the cache beside a band.
        Kernel::Conv(mut conv)
            if conv.is_packed_on_images() && conv.packed.is_some_and(Method::is_direct) && conv.int8.is_none() =>
        {
            let (height, reads) = conv.geometry.height.part(rows)?;
            conv.geometry = Geometry { batch: 1, height, ..conv.geometry };
            (conv.shape[0], conv.shape[1]) = (1, rows.len());
            Some(Banded { planar: conv.geometry.input_layout == Layout::ChannelsFirst, op: conv.into(), reads })
        }
        Kernel::Pool(mut pool) if pool.layout == Layout::ChannelsLast && pool.axes.len() == 2 => {
            let fits = match pool.statistic {
                Statistic::Max | Statistic::Sum(Divisor::One) => true,
                // An average's divisor depends on the padding at both ends, and a part of an axis knows only the first.
                Statistic::Sum(_) => pool.axes[0].pad == 0,
                Statistic::Norm { .. } => false,
            };
            let (height, reads) = pool.axes[0].part(rows).filter(|_| fits)?;
            (pool.axes[0], pool.shape[0], pool.shape[1]) = (height, 1, rows.len());
            Some(Banded { op: pool.into(), reads, planar: false })
        }
        Kernel::Scale(scale) => Some(Banded { op: scale.into(), reads: rows.clone(), planar: false }),
        _ => None,
    }
}

/// Which thread gets a band must not change a bit, and a dilated filter's kernel is chosen by the band's height.
fn has_same_sums_in_any_band(kernel: Option<Kernel>) -> bool {
    matches!(kernel, Some(Kernel::Conv(conv)) if (conv.geometry.height.dilate, conv.geometry.width.dilate) == (1, 1))
}

impl Band {
    /// `None` if a step cannot be cut so.
    pub(super) fn new(program: &Program, steps: &[Step], mut rows: Range<usize>) -> Option<Self> {
        let mut band = Self { links: Vec::new(), planar_rows: None, first_rows: 0..0, sequel: None, flops: 0.0 };
        for step in steps.iter().rev() {
            let specs = program.specs_of(&step.inputs);
            let Banded { op, reads, planar } =
                banded(program.kernel(step)?, &rows).filter(|_| band.planar_rows.is_none())?;
            let mut inputs = vec![(part_of(specs[0], if planar { 2 } else { 1 }, &reads)?, Some(reads.start))];
            let further =
                |spec: &&Spec| part_of(spec, 1, &rows).map_or(((*spec).clone(), None), |part| (part, Some(rows.start)));
            inputs.extend(specs[1..].iter().map(further));
            band.flops += op.flops(&inputs.iter().map(|(spec, _)| spec).collect::<Vec<_>>());
            band.links.push(Link { op, inputs, output: part_of(&program.specs[step.outputs[0]], 1, &rows)? });
            band.planar_rows = planar.then(|| reads.clone());
            band.first_rows = std::mem::replace(&mut rows, reads);
        }
        band.links.reverse();
        Some(band)
    }

    /// Lets it take over the rows that it shares with the band `above`. Returns the operations that this saves.
    pub(super) fn follow(&mut self, above: &Self, program: &Program, steps: &[Step]) -> f64 {
        let (own, known) = (&self.first_rows, &above.first_rows);
        // A third step that is not the last writes over those rows.
        if steps.len() <= 3
            && own.start < known.end
            && known.end < own.end
            && has_same_sums_in_any_band(program.kernel(&steps[0]))
            && let Some(rest) = Self::new(program, &steps[..1], known.end..own.end)
        {
            let row_bytes = self.links[0].output.bytes() / own.len();
            let saving = rest.flops * (known.end - own.start) as f64 / rest.first_rows.len() as f64;
            let kept = (own.start - known.start) * row_bytes..known.len() * row_bytes;
            self.sequel = Some(Sequel { kept, rest: rest.into() });
            return saving;
        }
        0.0
    }

    /// Links take turns at reading one of two buffers and writing the other.
    pub(super) fn scratch_bytes(&self) -> [usize; 2] {
        let read = self.links.iter().enumerate().skip(usize::from(self.planar_rows.is_none()));
        [0, 1].map(|turn| {
            read.clone().filter(|(at, _)| at % 2 == turn).map(|(_, link)| link.inputs[0].0.bytes()).max().unwrap_or(0)
        })
    }

    /// `follows` says that the buffers are as the band above left them.
    fn run(
        &self,
        context: Context,
        (inputs, image): (&[View<'_>], usize),
        ([mut from, mut to], follows): ([&mut [u8]; 2], bool),
        result: &mut [u8],
    ) -> Result<()> {
        let sequel = self.sequel.as_ref().filter(|_| follows);
        if let Some(Sequel { kept, rest }) = sequel {
            to.copy_within(kept.clone(), 0);
            let new_rows = &mut to[kept.len()..self.links[0].output.bytes()];
            rest.run(context, (inputs, image), ([from, &mut []], false), new_rows)?;
            std::mem::swap(&mut from, &mut to);
        } else if let Some(rows) = &self.planar_rows {
            let (planes, row_bytes) = (image_of(inputs[0], image), inputs[0].shape()[3] * inputs[0].dtype().size());
            for (plane, copy) in
                planes.chunks(inputs[0].shape()[2] * row_bytes).zip(from.chunks_mut(rows.len() * row_bytes))
            {
                copy.copy_from_slice(&plane[rows.start * row_bytes..rows.end * row_bytes]);
            }
        }
        let taken = if sequel.is_some() { self.links[0].inputs.len() } else { usize::from(self.planar_rows.is_some()) };
        let mut given = inputs.iter().skip(taken);
        for (at, Link { op, inputs, output }) in self.links.iter().enumerate().skip(usize::from(sequel.is_some())) {
            let mut views = SmallVec::<[View<'_>; 5]>::new();
            if at > 0 || self.planar_rows.is_some() {
                views.push(View::new(&inputs[0].0, &from[..inputs[0].0.bytes()])?);
            }
            for ((spec, first_row), &whole) in inputs[views.len()..].iter().zip(&mut given) {
                let part =
                    |row: usize| &image_of(whole, image)[row * (spec.bytes() / spec.shape()[1])..][..spec.bytes()];
                views.push(View::new(spec, first_row.map_or(whole.bytes(), part))?);
            }
            let target = if at + 1 == self.links.len() { &mut *result } else { &mut to[..output.bytes()] };
            op.run_any_dtype(Call {
                context,
                inputs: &views,
                outputs: &mut [ViewMut::new(output, target)?],
                random: Stream::default(),
            })?;
            drop(views);
            std::mem::swap(&mut from, &mut to);
        }
        Ok(())
    }
}

fn image_of<'a>(images: View<'a>, index: usize) -> &'a [u8] {
    let len = images.bytes().len() / images.shape()[0];
    &images.bytes()[index * len..][..len]
}

impl Attributes for Chain {}

impl Operator for Chain {
    fn name(&self) -> &'static str {
        "_mxrs_chain"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        Ok(smallvec![self.output.clone()])
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        self.flops
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let Call { context, inputs, outputs, .. } = call;
        let sizes = [0, 1].map(|turn| self.bands.iter().map(|band| band.scratch_bytes()[turn]).max().unwrap_or(0));
        let mut rest = outputs[0].bytes();
        let bands = self.bands.iter().cycle().take(self.output.shape()[0] * self.bands.len());
        let results: Vec<_> = bands
            .map(|band| band.links.last().map_or(0, |last| last.output.bytes()))
            .map(|len| Mutex::new((rest.split_off_mut(..len).unwrap_or_default(), Ok(()))))
            .collect();
        let words = sizes.map(|bytes| bytes.div_ceil(size_of::<f32>()));
        parallel_with_scratch(context, results.len(), words, |next: &mut Option<usize>, scratch, task| {
            let (result, outcome) = &mut *results[task].lock().unwrap_or_else(PoisonError::into_inner);
            let (band, image) = (&self.bands[task % self.bands.len()], task / self.bands.len());
            let buffers = (scratch.map(bytemuck::cast_slice_mut::<f32, u8>), next.replace(task + 1) == Some(task));
            *outcome = sequentially(|| band.run(context, (inputs, image), buffers, result));
        })?;
        results.into_iter().try_for_each(|result| result.into_inner().unwrap_or_else(PoisonError::into_inner).1)
    }
}
