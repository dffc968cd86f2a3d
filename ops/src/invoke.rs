//! Runs operators on arrays, through the engine.

use mxrs_base::random::Stream;
use mxrs_base::{Result, ensure};
use mxrs_engine::Access;
use mxrs_storage::{Context, DType, Shape, Spec, View};
use smallvec::SmallVec;

use crate::array::Array;
use crate::call::Call;
use crate::integers::check_filling;
use crate::launch::Launch;
use crate::op;
use crate::operator::{Op, Step};
use crate::routine::{Operand, Routine};

impl Op {
    /// Checks the inputs, pushes the work and returns its outputs, which are on the inputs' device.
    ///
    /// The operator behaves as in training, unless it came from [`in_mode`](Self::in_mode). One that only changes the
    /// shape returns a view.
    pub fn invoke(&self, inputs: &[&Array]) -> Result<Vec<Array>> {
        self.invoke_on(inputs.first().map(|array| array.context()).unwrap_or_default(), inputs)
    }

    /// Like [`invoke`](Self::invoke), with the device named, as an operator without inputs needs.
    pub fn invoke_on(&self, context: Context, inputs: &[&Array]) -> Result<Vec<Array>> {
        let mut outputs = self.invoke_all(context, inputs)?;
        outputs.truncate(self.ports().output_count);
        Ok(outputs)
    }

    /// Also returns the outputs that only the gradient reads.
    pub fn invoke_all(&self, context: Context, inputs: &[&Array]) -> Result<Vec<Array>> {
        self.invoke_by(context, inputs, |op, outputs| op.push(context, inputs, outputs, Access::Amend))
    }

    /// Checks the inputs, and gives `push` the operator that they settle and its new outputs.
    pub(crate) fn invoke_by(
        &self,
        context: Context,
        inputs: &[&Array],
        push: impl FnOnce(&Self, &[Array]) -> Result<()>,
    ) -> Result<Vec<Array>> {
        if let Some(settled) = self.settled(inputs)? {
            return settled.invoke_by(context, inputs, push);
        }
        self.check_devices(context, inputs.iter().map(|array| array.context()))?;
        let specs: SmallVec<[_; 4]> = inputs.iter().map(|array| array.spec()).collect();
        let outputs = self.outputs(&specs)?;
        if self.properties().is_reshape {
            return Ok(vec![inputs[0].reshape(outputs[0].shape())?]);
        }
        let outputs: Vec<_> = outputs.into_iter().map(|spec| Array::allocate(spec, context)).collect::<Result<_>>()?;
        push(self, &outputs)?;
        Ok(outputs)
    }

    /// If its shapes depend on values: waits for those, and gives the operator that has the shapes which they lead to.
    pub fn settled(&self, inputs: &[&Array]) -> Result<Option<Self>> {
        let Some(deciding) = self.properties().decided_by else { return Ok(None) };
        let specs: Vec<_> = inputs.iter().map(|array| array.spec()).collect();
        self.outputs(&specs)?;
        let settle = |views: &[View<'_>]| self.0.settled(views[0], &specs);
        Array::read_all(&[inputs[deciding]], settle).map(Some).map_err(|error| error.in_operator(self.name(), &specs))
    }

    /// Refuses inputs that are not all on `context`.
    pub fn check_devices(&self, context: Context, inputs: impl Iterator<Item = Context>) -> Result<()> {
        let Some((index, device)) = inputs.enumerate().find(|(_, device)| *device != context) else { return Ok(()) };
        let name = self.ports().inputs.get(index).map_or(format!("input {index}"), |name| name.to_string());
        let reason = format!("it runs on {context}, but its {name} is on {device}; move one with as_in_context");
        Err(crate::Error::Invalid(reason).in_operator(self.name(), &[]))
    }

    pub(crate) fn push(&self, context: Context, inputs: &[&Array], outputs: &[Array], updates: Access) -> Result<()> {
        let (read, updated) = inputs.split_at(inputs.len() - self.ports().updated_count);
        let mut launch = Launch::new(self.name());
        read.iter().for_each(|array| launch.read(array));
        outputs.iter().for_each(|array| launch.write(array, Access::Write));
        updated.iter().for_each(|array| launch.write(array, updates));
        let (op, random) = (self.clone(), if self.properties().is_random { Stream::next() } else { Stream::default() });
        if !context.is_gpu() {
            return launch.push(move |inputs, outputs| op.execute(None, Call { context, inputs, outputs, random }));
        }
        let operand = |(region, array): (usize, &Array)| Operand { region, offset: 0, spec: array.spec().clone() };
        let mut operands = read.iter().copied().chain(outputs).chain(updated.iter().copied()).enumerate().map(operand);
        let mut routine = Routine::default();
        let inputs = operands.by_ref().take(read.len()).collect();
        routine.push(Step { op: self.clone(), inputs, outputs: operands.collect(), origin: None })?;
        launch.push_on_gpu(context, move |queue, regions| routine.run(queue, regions, &[random]))
    }
}

impl Array {
    /// An array with one value throughout.
    pub fn full(shape: impl Into<Shape>, value: f64, dtype: DType, context: Context) -> Result<Self> {
        let array = Self::empty(shape, dtype, context)?;
        array.fill(value)?;
        Ok(array)
    }

    /// Sets every element to `value`. An integer type must be able to hold it.
    pub fn fill(&self, value: f64) -> Result<()> {
        check_filling(self.dtype(), value)?;
        let fill = Op::from(op::Full::new(self.shape().to_vec(), value).dtype(self.dtype()));
        fill.push(self.context(), &[], std::slice::from_ref(self), Access::Write)
    }

    /// A copy on any device.
    pub fn copy_to(&self, context: Context) -> Result<Self> {
        let copy = Self::allocate(self.spec().clone(), context)?;
        copy.assign(self)?;
        Ok(copy)
    }

    /// The array itself if nothing else can reach its memory, and otherwise a copy.
    #[doc(hidden)]
    pub fn into_unshared(self) -> Result<Self> {
        // Work that is still to run has a share too.
        if self.is_shared() {
            self.wait()?;
        }
        if self.is_shared() { self.copy_to(self.context()) } else { Ok(self) }
    }

    /// Overwrites the values with those of `source`, which has the same shape and data type, on any device.
    pub fn assign(&self, source: &Self) -> Result<()> {
        self.check_alike("assigned to", source.spec())?;
        let mut launch = Launch::new("copy");
        launch.read(source);
        launch.write(self, Access::Write);
        launch.push_copy()
    }

    /// Adds `addend`, which has the same shape, data type and device, in place.
    pub fn accumulate(&self, addend: &Self) -> Result<()> {
        self.check_alike("added to", addend.spec())?;
        let add = Op::from(op::Accumulate);
        add.check_devices(self.context(), [addend.context()].into_iter())?;
        add.outputs(&[addend.spec(), self.spec()])?;
        add.push(self.context(), &[addend, self], &[], Access::Update)
    }

    fn check_alike(&self, verb: &str, other: &Spec) -> Result<()> {
        ensure!(other == self.spec(), "an array of {other} cannot be {verb} one of {}", self.spec());
        Ok(())
    }
}
