//! Calls the functions that a front end gives for its own operators and gradients.

use std::ffi::{CString, c_int};
use std::mem::transmute_copy;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::{Error, Result, ensure};

use super::pointers::{Handle, List, Opaque, Text};

type Function = unsafe extern "C" fn() -> c_int;

/// MXNet's `MXCallbackList`.
#[repr(C)]
pub struct CallbackList {
    count: c_int,
    functions: List<Option<Function>>,
    states: List<Opaque>,
}

static FRONT_END_IS_GONE: AtomicBool = AtomicBool::new(false);

/// After this, nothing that is dropped calls back.
pub fn forget_front_end() {
    FRONT_END_IS_GONE.store(true, Ordering::Relaxed);
}

pub(super) fn is_front_end_gone() -> bool {
    FRONT_END_IS_GONE.load(Ordering::Relaxed)
}

struct Callbacks {
    all: Vec<(Option<Function>, Opaque)>,
    /// The place of the one that frees the front end's object.
    delete: usize,
}

impl Callbacks {
    fn of(list: &CallbackList, delete: usize) -> Result<Self> {
        let (functions, states) = (list.functions.items(list.count)?, list.states.items(list.count)?);
        Ok(Self { all: functions.iter().copied().zip(states.iter().copied()).collect(), delete })
    }

    /// Has `create` fill a list. It is a callback itself.
    fn from(what: &str, create: impl FnOnce(*mut CallbackList) -> c_int) -> Result<Self> {
        let mut list = CallbackList { count: 0, functions: List::NULL, states: List::NULL };
        succeeded(what, create(&raw mut list))?;
        // Python's creator gives any status if it raises an exception.
        succeeded(what, list.count)?;
        Self::of(&list, 0)
    }

    /// # Safety
    ///
    /// `F` must be the type of function that MXNet's header gives this place.
    unsafe fn get<F>(&self, place: usize) -> Result<(F, Opaque)> {
        let Some(&(Some(function), state)) = self.all.get(place) else {
            return Err(Error::Invalid(format!("callback {place} of a custom operator is missing")));
        };
        // SAFETY: see above.
        Ok((unsafe { transmute_copy(&function) }, state))
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        // SAFETY: `CustomOpDelFunc` and `CustomFunctionDelFunc`.
        let delete = unsafe { self.get::<extern "C" fn(Opaque) -> c_int>(self.delete) };
        if let (Ok((delete, state)), false) = (delete, is_front_end_gone()) {
            delete(state);
        }
    }
}

fn succeeded(what: &str, status: c_int) -> Result<()> {
    ensure!(status != 0, "its {what} failed; the front end has printed the cause");
    Ok(())
}

fn pointers<T>(lists: &[Vec<T>]) -> Vec<List<T>> {
    lists.iter().map(|list| List(list.as_ptr())).collect()
}

fn lengths<T>(lists: &[Vec<T>]) -> Vec<c_int> {
    lists.iter().map(|list| list.len() as c_int).collect()
}

/// MXNet's `CustomOpPropCreator`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Creator(extern "C" fn(Text, c_int, *const Text, *const Text, *mut CallbackList) -> c_int);

impl Creator {
    pub fn create(self, op_type: &str, attributes: &[(&str, &str)]) -> Result<Properties> {
        let terminated = |text: &str| CString::new(text).map_err(Error::other);
        let keys: Vec<_> = attributes.iter().map(|pair| terminated(pair.0)).collect::<Result<_>>()?;
        let values: Vec<_> = attributes.iter().map(|pair| terminated(pair.1)).collect::<Result<_>>()?;
        let [key_list, value_list] = [&keys, &values].map(|all| Vec::from_iter(all.iter().map(|it| Text(it.as_ptr()))));
        let (name, count) = (terminated(op_type)?, keys.len() as c_int);
        let create = |list| self.0(Text(name.as_ptr()), count, key_list.as_ptr(), value_list.as_ptr(), list);
        Callbacks::from("constructor", create).map(Properties)
    }
}

/// A `CustomOpProp`.
pub struct Properties(Callbacks);

/// The lists of names that it has, by their callbacks' places.
#[derive(Clone, Copy)]
pub enum Names {
    Arguments = 1,
    Outputs = 2,
    States = 3,
}

impl Properties {
    pub fn list(&self, names: Names) -> Result<Vec<String>> {
        // SAFETY: `CustomOpListFunc`.
        let (list, state) = unsafe { self.0.get::<extern "C" fn(*mut *const Text, Opaque) -> c_int>(names as usize) }?;
        let mut first = null();
        succeeded("listing of names", list(&raw mut first, state))?;
        ensure!(!first.is_null(), "it has listed no names");
        // SAFETY: the list ends in a null pointer, and nothing after that is read.
        let texts = (0..).map(|index| unsafe { *first.add(index) }).take_while(|text| !text.0.is_null());
        texts.map(|text| text.read().map(str::to_owned)).collect()
    }

    /// Completes the shapes of the arguments, the outputs and the states.
    pub fn infer_shapes(&self, shapes: &[Vec<c_int>]) -> Result<Vec<Vec<c_int>>> {
        // SAFETY: `CustomOpInferShapeFunc`.
        let (infer, state) =
            unsafe { self.0.get::<extern "C" fn(c_int, *mut c_int, *mut List<c_int>, Opaque) -> c_int>(4) }?;
        let (mut ranks, mut lists) = (lengths(shapes), pointers(shapes));
        succeeded("infer_shape", infer(shapes.len() as c_int, ranks.as_mut_ptr(), lists.as_mut_ptr(), state))?;
        lists.iter().zip(ranks).map(|(list, rank)| Ok(list.items(rank)?.to_vec())).collect()
    }

    /// The same for the codes of their data types.
    pub fn infer_types(&self, types: &mut [c_int]) -> Result<()> {
        // SAFETY: `CustomOpInferTypeFunc`.
        let (infer, state) = unsafe { self.0.get::<extern "C" fn(c_int, *mut c_int, Opaque) -> c_int>(7) }?;
        succeeded("infer_type", infer(types.len() as c_int, types.as_mut_ptr(), state))
    }

    pub fn create_operator(&self, device: &str, shapes: &[Vec<c_int>], types: &[c_int]) -> Result<Operator> {
        type Create = extern "C" fn(
            Text,
            c_int,
            *const List<c_int>,
            *const c_int,
            *const c_int,
            *mut CallbackList,
            Opaque,
        ) -> c_int;
        // SAFETY: `CustomOpCreateFunc`.
        let (create, state) = unsafe { self.0.get::<Create>(6) }?;
        let (device, ranks, lists) = (CString::new(device).map_err(Error::other)?, lengths(shapes), pointers(shapes));
        let (device, count) = (Text(device.as_ptr()), shapes.len().min(types.len()) as c_int);
        let create = |list| create(device, count, lists.as_ptr(), ranks.as_ptr(), types.as_ptr(), list, state);
        Callbacks::from("create_operator", create).map(Operator)
    }
}

/// What an array is to a pass of a `CustomOp`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Tag {
    Input,
    Output,
    InputGradient,
    OutputGradient,
    State,
}

/// MXNet's `kWriteTo`.
const WRITE: c_int = 1;

/// A `CustomOp`. Its passes take the arrays' handles over.
pub struct Operator(Callbacks);

impl Operator {
    pub fn forward<T>(&self, arrays: Vec<(Tag, Handle<T>)>, training: bool) -> Result<()> {
        self.pass(1, "forward", arrays, training)
    }

    pub fn backward<T>(&self, arrays: Vec<(Tag, Handle<T>)>, training: bool) -> Result<()> {
        self.pass(2, "backward", arrays, training)
    }

    fn pass<T>(&self, place: usize, what: &str, arrays: Vec<(Tag, Handle<T>)>, training: bool) -> Result<()> {
        type Pass<T> = extern "C" fn(c_int, *const Handle<T>, *const Tag, *const c_int, c_int, Opaque) -> c_int;
        // SAFETY: `CustomOpFBFunc`.
        let (pass, state) = unsafe { self.0.get::<Pass<T>>(place) }?;
        let (tags, handles): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
        let (count, requests) = (tags.len() as c_int, vec![WRITE; tags.len()]);
        succeeded(what, pass(count, handles.as_ptr(), tags.as_ptr(), requests.as_ptr(), training.into(), state))
    }
}

/// The backward pass of an `autograd.Function`.
pub struct Backward(Callbacks);

impl Backward {
    pub fn of(list: List<CallbackList>) -> Result<Self> {
        Callbacks::of(&list.items(1)?[0], 1).map(Self)
    }

    /// `arrays` are `heads` gradients that it reads, and then those that it writes. It takes their handles over.
    pub fn call<T>(&self, heads: usize, arrays: Vec<Handle<T>>, training: bool) -> Result<()> {
        type Pass<T> = extern "C" fn(c_int, c_int, *const Handle<T>, *const c_int, c_int, Opaque) -> c_int;
        // SAFETY: `CustomFunctionBwdFunc`.
        let (pass, state) = unsafe { self.0.get::<Pass<T>>(0) }?;
        let requests = vec![WRITE; arrays.len() - heads];
        let (read, written) = (heads as c_int, requests.len() as c_int);
        succeeded("backward", pass(read, written, arrays.as_ptr(), requests.as_ptr(), training.into(), state))
    }
}
