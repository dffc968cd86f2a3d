//! Matches a file's arrays to a model's inputs, and makes up those that a first run can do without.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use mxrs_gluon::autograd::sparse::{self, AnyArray, SparseArray, StorageType};
use mxrs_gluon::graph::analysis::{Fitting, Roles, Specs, dtype_of, is_label, sort_numbered};
use mxrs_gluon::graph::{Array, Checkpoint, Spec};
use mxrs_gluon::prelude::*;

use super::feed::Feed;
use super::photos::{PhotoLayout, PhotoOptions, PhotoSet, Photos, is_photo};
use crate::options::check;
use crate::takes;
use crate::terminal::report;

/// The arrays of `--input`, by the variable that each is for.
pub struct Inputs {
    arrays: BTreeMap<String, AnyArray>,
    /// With their input.
    photos: Option<(String, Photos)>,
    roles: Roles,
}

impl Inputs {
    /// Photos go to the input named `data`, or else to the first.
    pub fn new(checkpoint: &Checkpoint, files: &[PathBuf], options: &PhotoOptions, set: PhotoSet) -> Result<Self> {
        let (roles, mut photos) = (Roles::of(checkpoint), None);
        if set.count > 0 {
            let input = roles.inputs.iter().find(|name| *name == "data").or(roles.inputs.first());
            let input = input.context("the model has no input that could take photos")?;
            photos = Some((input.clone(), options.open(set, checkpoint, files, input)?));
        }
        Ok(Self { arrays: BTreeMap::new(), photos, roles })
    }

    /// Arrays without names go to the inputs that are still open, then to the begin states, and then to the labels.
    pub fn read(&mut self, path: &Path, checkpoint: &Checkpoint) -> Result<()> {
        let file = sparse::load(path).map_err(|error| match path.is_file() && is_photo(path) {
            true => anyhow!("{} is a photo; give it with --image", path.display()),
            false => error.into(),
        })?;
        let Roles { inputs, begin_states, labels, weights, states } = &self.roles;
        let for_photos = self.photos.as_ref().map(|(name, _)| name);
        let is_open = |name: &&String| !self.arrays.contains_key(*name) && Some(*name) != for_photos;
        let lacking = weights.iter().filter(|name| !checkpoint.arrays.contains_key(*name));
        let mut open: Vec<_> = inputs.iter().chain(begin_states).chain(lacking).chain(labels).filter(is_open).collect();
        sort_numbered(&mut open, |name| name);
        let is_the_only_one = file.len() == 1
            && inputs.iter().any(|name| is_open(&name))
            && inputs.iter().filter(is_open).skip(1).all(|name| is_label(name));
        for (key, array) in file {
            let name = key.strip_prefix("arg:").or_else(|| key.strip_prefix("aux:")).unwrap_or(&key);
            let by_name = [inputs, begin_states, labels, weights, states].into_iter().flatten().find(|it| *it == name);
            let position = if is_the_only_one { Some(0) } else { name.trim_start_matches("arr_").parse().ok() };
            let target =
                by_name.or_else(|| open.get::<usize>(position?).copied()).with_context(|| match &open[..] {
                    [] => format!("{}: no input is left for its array {name:?}", path.display()),
                    _ => format!(
                        "{}: the graph has no input {name:?}; it takes {:?}",
                        path.display(),
                        &open[..open.len().min(8)]
                    ),
                })?;
            let is_new = self.arrays.insert(target.clone(), array).is_none() && Some(target) != for_photos;
            ensure!(is_new, "{}: {target:?} is given twice", path.display());
        }
        Ok(())
    }

    pub fn make_dense(&mut self) -> Result<()> {
        for array in self.arrays.values_mut() {
            *array = array.tostype(StorageType::Dense)?;
        }
        Ok(())
    }

    /// Adds the dense arrays to the checkpoint. Returns the sparse ones, and what is still to be made.
    pub fn add_to(
        mut self,
        checkpoint: &mut Checkpoint,
        params: Option<&Path>,
        needs_labels: bool,
    ) -> Result<(Vec<(String, SparseArray)>, Feed)> {
        let sparse_weights = self.arrays.iter_mut().filter(|(name, _)| self.roles.weights.contains(name));
        for (_, array) in sparse_weights {
            *array = array.tostype(StorageType::Dense)?;
        }
        self.insert_dense(checkpoint)?;
        match params {
            Some(_) => check(checkpoint, params)?,
            None => checkpoint.check().context("give the file of weights after the symbol file")?,
        }
        let is_absent = |name: &str| {
            let is_for_photos = self.photos.as_ref().is_some_and(|(input, _)| input == name);
            !is_for_photos && !self.arrays.contains_key(name) && !checkpoint.arrays.contains_key(name)
        };
        let symbol = checkpoint.symbol.without_labels(|label| !needs_labels && is_absent(label))?;
        let (labels, absent): (Vec<_>, Vec<_>) = (self.roles.inputs.iter().filter(|name| is_absent(name)).cloned())
            .partition(|name| !needs_labels && is_label(name));
        if let Some(name) = absent.first() {
            let error =
                anyhow!("no array is given for the input {name:?}; name a file with --input, or photos with --image");
            return Err(self.with_advice(error, checkpoint));
        }
        let zeros: Vec<_> =
            self.roles.begin_states.iter().chain(&labels).filter(|name| is_absent(name)).cloned().collect();

        let (mut given, mut photos) = (self.specs(), None);
        if let Some((name, own)) = self.photos.take() {
            let layout = self.layout_of(&name, &own, &symbol, checkpoint)?;
            given.insert(name.clone(), Spec::new(own.shape(layout, own.count()), DType::F32)?);
            photos = Some((name, own, layout));
        }
        let fitting = Fitting::new(symbol, checkpoint, &self.roles);
        let specs = self.fit(given, &fitting, checkpoint)?;
        self.insert_dense(checkpoint)?;
        if !labels.is_empty() {
            report(format_args!(
                "no array is given for {labels:?}, so what is computed from it has zeros in its place"
            ));
        }
        let sparse = self.arrays.into_iter().filter_map(|(name, array)| Some((name, array.as_sparse().ok()?.clone())));
        Ok((sparse.collect(), Feed { fitting, specs, photos, zeros }))
    }

    fn insert_dense(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        for (name, array) in &self.arrays {
            match array {
                AnyArray::Dense(array) => checkpoint.arrays.insert(name.clone(), array.array()?.clone()),
                AnyArray::Sparse(_) => checkpoint.arrays.remove(name),
            };
        }
        Ok(())
    }

    fn specs(&self) -> Specs {
        self.arrays.iter().map(|(name, array)| (name.clone(), array.spec().clone())).collect()
    }

    /// NumPy's arrays are often float64 or integers. The model may want them so, as it declares, or as its weights are.
    fn in_each_type(&self, given: Specs, checkpoint: &Checkpoint) -> Result<[Specs; 3]> {
        let mut weights = self.roles.weights.iter().filter_map(|name| checkpoint.arrays.get(name));
        let weight = weights.find(|array| array.shape().len() > 1);
        let converted = |dtype: Option<DType>| -> Result<Specs> {
            let mut specs = given.clone();
            for (name, spec) in specs.iter_mut().filter(|(name, _)| self.roles.is_fed(name)) {
                *spec = Spec::new(spec.shape(), dtype.unwrap_or_else(|| dtype_of(&checkpoint.symbol, name)))?;
            }
            Ok(specs)
        };
        let (declared, as_weights) = (converted(None)?, converted(weight.map(Array::dtype))?);
        Ok([given, declared, as_weights])
    }

    /// Casts the arrays to the first of those types that the model takes.
    fn fit(&mut self, given: Specs, fitting: &Fitting, checkpoint: &Checkpoint) -> Result<Specs> {
        let candidates = self.in_each_type(given, checkpoint)?;
        let specs = match candidates.iter().find(|specs| fitting.try_infer(specs).is_some()) {
            Some(found) => found,
            None => {
                fitting.infer(&candidates[2]).map_err(|error| self.with_advice(error.into(), checkpoint))?;
                &candidates[2]
            }
        };
        for (name, array) in self.arrays.iter_mut().filter(|(name, array)| specs[*name] != *array.spec()) {
            *array = cast(array, specs[name].dtype())?;
        }
        Ok(specs.clone())
    }

    /// The first layout of the photos that `symbol` takes as its input `name`.
    fn layout_of(&self, name: &str, photos: &Photos, symbol: &Symbol, checkpoint: &Checkpoint) -> Result<PhotoLayout> {
        let layout_for = |symbol: Symbol| {
            let fitting = Fitting::new(symbol, checkpoint, &self.roles);
            photos.layouts().find(|&layout| {
                let mut given = self.specs();
                given.extend(
                    Spec::new(photos.shape(layout, photos.count()), DType::F32).map(|spec| (name.into(), spec)),
                );
                self.in_each_type(given, checkpoint).iter().flatten().any(|specs| fitting.try_infer(specs).is_some())
            })
        };
        let Some(layout) = layout_for(symbol.clone()) else {
            let ([height, width], old) = (photos.size(), layout_for(symbol.with_old_pooling()?));
            let or_else = if old.is_some() { ", or --old-pooling if the model is from before 2016" } else { "" };
            let error = anyhow!("the model takes no photo of {height}x{width}; give another size with --size{or_else}");
            return Err(self.with_advice(error, checkpoint));
        };
        Ok(layout)
    }

    /// Adds what a model with one input takes.
    fn with_advice(&self, error: anyhow::Error, checkpoint: &Checkpoint) -> anyhow::Error {
        let [input] = &self.roles.inputs[..] else { return error };
        match takes::describe(checkpoint, &self.roles, input, &Specs::new()) {
            Some(taken) => anyhow!("{error:#}. The input {input:?} takes {taken}"),
            None => error,
        }
    }
}

fn cast(array: &AnyArray, dtype: DType) -> Result<AnyArray> {
    let (shape, data) = (array.spec().shape(), || array.data()?.astype(dtype));
    Ok(match array {
        AnyArray::Dense(array) => array.astype(dtype)?.into(),
        _ if array.stype() == StorageType::Csr => {
            sparse::csr_matrix(&data()?, &array.indices()?, &array.indptr()?, shape)?
        }
        _ => sparse::row_sparse_array(&data()?, &array.indices()?, shape)?,
    })
}
