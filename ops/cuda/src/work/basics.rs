//! The commands that need no C++ from an operator: copies, fills, products and convolutions.

use mxrs_storage::DType;

use super::commands::{Command, Work};
use super::convolution::Convolution;
use super::kernel::Dispatch;
use super::map::Map;
use super::product::Gemm;
use super::tensor::Tensor;

impl Work {
    /// Broadcasts `from` to the shape of `to`, and rounds it if that has another floating-point type.
    pub fn copy(&mut self, from: &Tensor, to: &Tensor) {
        if from.dtype() == to.dtype() && from.is_dense() && to.is_dense() && from.size() == to.size() {
            let bytes = to.size() * to.dtype().size();
            self.commands.extend((bytes > 0).then(|| Command::Copy { from: from.place(), to: to.place(), bytes }));
        } else {
            Map::over(to).read("x", from).write("y", to).run(self, "y = x;");
        }
    }

    /// `tensor` as dense memory of this type: itself, or else a copy.
    pub(crate) fn packed(&mut self, tensor: &Tensor, dtype: DType) -> Tensor {
        if tensor.is_dense() && tensor.dtype() == dtype {
            return tensor.clone();
        }
        let copy = self.scratch(&tensor.shape(), dtype);
        self.copy(tensor, &copy);
        copy
    }

    pub fn fill(&mut self, tensor: &Tensor, value: f64) {
        if value.to_bits() == 0 && tensor.is_dense() {
            let bytes = tensor.size() * tensor.dtype().size();
            self.commands.extend((bytes > 0).then(|| Command::Zero { at: tensor.place(), bytes }));
        } else {
            Map::over(tensor).write("y", tensor).number("value", value).run(self, "y = value;");
        }
    }

    /// `direct` does the same without cuDNN.
    pub(crate) fn convolve(&mut self, problem: Convolution, arrays: [&Tensor; 3], direct: Dispatch) {
        let fits = |(array, shape): (&&Tensor, Vec<usize>)| {
            array.is_dense() && array.size() == shape.iter().product::<usize>()
        };
        assert!(arrays.iter().zip(problem.shapes()).all(fits), "{arrays:?} do not fit {problem:?}");
        let problem = Convolution { tf32: self.tf32 && problem.dtype == DType::F32, ..problem };
        self.commands.push(Command::Convolve { problem, places: arrays.map(Tensor::place), direct });
    }

    /// `c = scale * a b`, for matrices or for batches of them. Each has a stride of one along its rows or its columns.
    pub fn multiply(&mut self, [a, b]: [&Tensor; 2], scale: f64, c: &Tensor) {
        self.product([a, b, c], scale, 0.0);
    }

    /// `c += a b`
    pub(crate) fn multiply_add(&mut self, [a, b]: [&Tensor; 2], c: &Tensor) {
        self.product([a, b, c], 1.0, 1.0);
    }

    fn product(&mut self, [a, b, c]: [&Tensor; 3], alpha: f64, beta: f64) {
        let axes = [a, b, c].map(|tensor| match *tensor.axes() {
            [rows, columns] => [(1, 0), rows, columns],
            [batch, rows, columns] => [batch, rows, columns],
            _ => panic!("{tensor:?} is no matrix"),
        });
        let [[batch, rows, depth], right, result] = axes.map(|axes| axes.map(|axis| axis.0));
        assert!(right == [batch, depth, result[2]] && result[..2] == [batch, rows], "{axes:?} make no product");
        if a.size() == 0 || b.size() == 0 {
            return if beta == 0.0 {
                self.fill(c, 0.0)
            };
        }
        let tf32 = self.tf32 && c.dtype() == DType::F32;
        match Gemm::new(axes, c.dtype()) {
            Some(gemm) => {
                self.commands.push(Command::Multiply(Gemm { alpha, beta, tf32, ..gemm }, [b, a, c].map(Tensor::place)))
            }
            None => self.needs_host = true,
        }
    }
}
