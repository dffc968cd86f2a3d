//! Joins recurrent weights that `mx.rnn.save_rnn_checkpoint` stored gate by gate.

use std::collections::BTreeMap;

use mxrs_ops::{Array, Op, Result, op};

use crate::checkpoint::Checkpoint;

/// Of an LSTM, a GRU and a plain RNN, in the order in which they are joined.
const GATES: [&[&str]; 3] = [&["_i", "_f", "_c", "_o"], &["_r", "_z", "_o"], &[""]];

type Arrays = BTreeMap<String, Array>;

/// The parts of a cell's `PREFIXi2h_weight` or the like.
fn gates_of(name: &str, arrays: &Arrays) -> Option<Vec<String>> {
    let (matrix, kind) =
        name.rsplit_once('_').filter(|(matrix, _)| matrix.ends_with("i2h") || matrix.ends_with("h2h"))?;
    let named = |gates: &&[&str]| gates.iter().map(|gate| format!("{matrix}{gate}_{kind}")).collect::<Vec<_>>();
    GATES.iter().map(named).find(|parts| parts.iter().all(|part| arrays.contains_key(part)))
}

/// The parts of a fused layer's `PREFIXparameters`: every weight, and then every bias.
fn parameters_of(name: &str, arrays: &Arrays) -> Option<Vec<String>> {
    let prefix = name.strip_suffix("parameters")?;
    let exists = |cell: &String| gates_of(&format!("{cell}_i2h_weight"), arrays).is_some();
    let layers = (0..).take_while(|layer| exists(&format!("{prefix}l{layer}")));
    let cells: Vec<_> =
        layers.flat_map(|layer| ['l', 'r'].map(|way| format!("{prefix}{way}{layer}"))).filter(exists).collect();
    let mut parts = Vec::new();
    for kind in ["weight", "bias"] {
        for cell in &cells {
            parts.extend(gates_of(&format!("{cell}_i2h_{kind}"), arrays)?);
            parts.extend(gates_of(&format!("{cell}_h2h_{kind}"), arrays)?);
        }
    }
    (!parts.is_empty()).then_some(parts)
}

impl Checkpoint {
    pub(crate) fn join_gates(&mut self) -> Result<()> {
        for name in self.symbol.list_arguments() {
            if self.arrays.contains_key(&name) {
                continue;
            }
            let fused = parameters_of(&name, &self.arrays);
            let is_fused = fused.is_some();
            let Some(names) = fused.or_else(|| gates_of(&name, &self.arrays)) else { continue };
            let parts = names.iter().filter_map(|part| self.arrays.remove(part));
            let parts = parts.map(|part| if is_fused { part.reshape([part.spec().size()]) } else { Ok(part) });
            let parts: Vec<_> = parts.collect::<Result<_>>()?;
            let joined = Op::from(op::Concat::new(parts.len()).dim(0)).invoke(&parts.iter().collect::<Vec<_>>());
            self.arrays.insert(name.clone(), joined.map_err(|error| error.in_node(&name))?.remove(0));
        }
        Ok(())
    }
}
