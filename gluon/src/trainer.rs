use mxrs_autograd::{Context, NDArray, Result, Spec, pause};
use mxrs_ops::ensure;

use crate::optim::{Optimizer, Update};
use crate::parameter::Parameter;
use crate::parameters::{Parameters, about, conform};

/// Applies an optimizer to parameters.
pub struct Trainer {
    optimizer: Box<dyn Optimizer>,
    learning_rate: f64,
    trainees: Vec<Trainee>,
}

struct Trainee {
    name: String,
    parameter: Parameter,
    state: Vec<NDArray>,
    /// What the weight was when the state was last fitted to it.
    fitted_to: Option<(Spec, Context)>,
    count: u64,
}

impl Trainer {
    /// The parameters need no values yet.
    pub fn new(parameters: Parameters, optimizer: impl Optimizer) -> Self {
        let trainee = |(name, parameter): (&str, &Parameter)| Trainee {
            name: name.into(),
            parameter: parameter.clone(),
            state: Vec::new(),
            fitted_to: None,
            count: 0,
        };
        Self {
            learning_rate: optimizer.learning_rate(),
            optimizer: Box::new(optimizer),
            trainees: parameters.iter().map(trainee).collect(),
        }
    }

    /// The learning rate of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.learning_rate
    }

    /// Changes the learning rate.
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = learning_rate;
    }

    /// Updates each parameter that a backward pass has reached since the last step, by its gradient over `batch_size`.
    ///
    /// It returns at once. If the backward pass fails, the weights stay as they were.
    pub fn step(&mut self, batch_size: usize) -> Result<()> {
        ensure!(batch_size > 0, "a step's batch size must not be zero");
        ensure!(self.learning_rate.is_finite(), "the learning rate is {}", self.learning_rate);
        let mut stepped = false;
        for trainee in &mut self.trainees {
            if let Some(weight) = trainee.parameter.stored().filter(NDArray::take_fresh_grad) {
                let outcome = pause(|| trainee.step(&*self.optimizer, &weight, self.learning_rate, batch_size));
                outcome.map_err(|error| about(&trainee.name, error))?;
                stepped = true;
            }
        }
        ensure!(stepped, "no parameter has a new gradient; call backward on a recorded loss before each step");
        Ok(())
    }
}

impl Trainee {
    fn step(
        &mut self,
        optimizer: &dyn Optimizer,
        weight: &NDArray,
        learning_rate: f64,
        batch_size: usize,
    ) -> Result<()> {
        let now = Some((weight.spec().clone(), weight.context()));
        if self.fitted_to != now {
            // The state follows a weight that has been moved or cast.
            let mut state = optimizer.create_state(weight)?;
            for (new, old) in state.iter_mut().zip(&self.state) {
                *new = conform(old, new.dtype(), new.context())?;
            }
            (self.state, self.fitted_to) = (state, now);
        }
        self.count += 1;
        optimizer.update(&Update {
            weight,
            grad: &weight.grad()?,
            state: &self.state,
            count: self.count,
            rescale_grad: 1.0 / batch_size as f64,
            learning_rate: learning_rate * self.parameter.lr_mult(),
            wd_mult: self.parameter.wd_mult(),
        })
    }
}
