//! A small front end.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

type Raw = *mut c_void;
type Texts = *const *const c_char;

unsafe extern "C" {
    fn MXGetLastError() -> *const c_char;
    fn MXNDArrayCreateEx(
        shape: *const c_uint,
        rank: c_uint,
        kind: c_int,
        id: c_int,
        delays: c_int,
        dtype: c_int,
        out: *mut Raw,
    ) -> c_int;
    fn MXNDArrayFree(array: Raw) -> c_int;
    fn MXNDArrayGetShapeEx(array: Raw, rank: *mut c_int, shape: *mut *const c_int) -> c_int;
    fn MXNDArraySyncCopyFromCPU(array: Raw, values: *const f32, size: usize) -> c_int;
    fn MXNDArraySyncCopyToCPU(array: Raw, values: *mut f32, size: usize) -> c_int;
    fn MXNDArrayLoadFromRawBytes(bytes: *const u8, len: usize, out: *mut Raw) -> c_int;
    fn NNGetOpHandle(name: *const c_char, out: *mut Raw) -> c_int;
    fn MXImperativeInvokeEx(
        op: Raw,
        inputs: c_int,
        arrays: *const Raw,
        count: *mut c_int,
        outputs: *mut *const Raw,
        attributes: c_int,
        keys: Texts,
        texts: Texts,
        stypes: *mut *const c_int,
    ) -> c_int;
    fn MXAutogradSetIsRecording(is_on: c_int, before: *mut c_int) -> c_int;
    fn MXAutogradMarkVariables(
        count: c_uint,
        variables: *const Raw,
        requests: *const c_uint,
        gradients: *const Raw,
    ) -> c_int;
    fn MXAutogradBackward(count: c_uint, outputs: *const Raw, heads: *const Raw, retains: c_int) -> c_int;
    fn MXSymbolCreateVariable(name: *const c_char, out: *mut Raw) -> c_int;
    fn MXSymbolCreateAtomicSymbol(op: Raw, count: c_uint, keys: Texts, texts: Texts, out: *mut Raw) -> c_int;
    fn MXSymbolCompose(symbol: Raw, name: *const c_char, count: c_uint, keys: Texts, inputs: *const Raw) -> c_int;
    fn MXSymbolSaveToJSON(symbol: Raw, out: *mut *const c_char) -> c_int;
    fn MXSymbolCreateFromJSON(text: *const c_char, out: *mut Raw) -> c_int;
    fn MXSymbolFree(symbol: Raw) -> c_int;
    fn MXCreateCachedOpEx(symbol: Raw, count: c_int, keys: Texts, texts: Texts, out: *mut Raw) -> c_int;
    fn MXInvokeCachedOpEx(
        graph: Raw,
        inputs: c_int,
        arrays: *const Raw,
        count: *mut c_int,
        outputs: *mut *const Raw,
        stypes: *mut *const c_int,
    ) -> c_int;
    fn MXFreeCachedOp(graph: Raw) -> c_int;
    fn MXSymbolGrad() -> c_int;
}

pub type Outcome<T> = Result<T, String>;

fn checked(status: c_int) -> Outcome<()> {
    if status == 0 { Ok(()) } else { Err(unsafe { CStr::from_ptr(MXGetLastError()) }.to_string_lossy().into()) }
}

fn made(create: impl FnOnce(*mut Raw) -> c_int) -> Outcome<Raw> {
    let mut raw = null_mut();
    checked(create(&raw mut raw)).map(|()| raw)
}

fn terminated(text: &str) -> CString {
    CString::new(text).unwrap()
}

/// Splits `name key=value ...` into its name and its attributes.
pub fn words(call: &str) -> (&str, Vec<(&str, &str)>) {
    let mut words = call.split(' ');
    (words.next().unwrap(), words.filter_map(|word| word.split_once('=')).collect())
}

fn with_operator<T>(call: &str, body: impl FnOnce(Raw, usize, Texts, Texts) -> Outcome<T>) -> Outcome<T> {
    let (name, attributes) = words(call);
    let (keys, texts): (Vec<_>, Vec<_>) =
        attributes.iter().map(|pair| (terminated(pair.0), terminated(pair.1))).unzip();
    let [key_list, text_list] = [&keys, &texts].map(|all| Vec::from_iter(all.iter().map(|text| text.as_ptr())));
    body(
        made(|out| unsafe { NNGetOpHandle(terminated(name).as_ptr(), out) })?,
        keys.len(),
        key_list.as_ptr(),
        text_list.as_ptr(),
    )
}

pub fn recording<T>(body: impl FnOnce() -> T) -> T {
    let mut before = 0;
    checked(unsafe { MXAutogradSetIsRecording(1, &raw mut before) }).unwrap();
    let result = body();
    checked(unsafe { MXAutogradSetIsRecording(before, &raw mut before) }).unwrap();
    result
}

pub fn call_a_missing_function() -> Outcome<()> {
    checked(unsafe { MXSymbolGrad() })
}

pub fn ask_a_null_handle() -> Outcome<()> {
    checked(unsafe { MXNDArrayGetShapeEx(null_mut(), null_mut(), null_mut()) })
}

#[derive(Debug)]
pub struct Array(Raw);

/// Takes the new arrays that a call gives.
fn outputs(call: impl FnOnce(*mut c_int, *mut *const Raw) -> c_int) -> Outcome<Vec<Array>> {
    let (mut count, mut list) = (0, null());
    checked(call(&raw mut count, &raw mut list))?;
    Ok(unsafe { std::slice::from_raw_parts(list, count as usize) }.iter().copied().map(Array).collect())
}

impl Array {
    pub fn new(values: &[f32], shape: &[u32]) -> Self {
        let array = Self(
            made(|out| unsafe { MXNDArrayCreateEx(shape.as_ptr(), shape.len() as u32, 1, 0, 0, 0, out) }).unwrap(),
        );
        array.set(values).map(|()| array).unwrap()
    }

    pub fn unpickle(bytes: &[u8]) -> Outcome<Self> {
        made(|out| unsafe { MXNDArrayLoadFromRawBytes(bytes.as_ptr(), bytes.len(), out) }).map(Self)
    }

    pub fn set(&self, values: &[f32]) -> Outcome<()> {
        checked(unsafe { MXNDArraySyncCopyFromCPU(self.0, values.as_ptr(), values.len()) })
    }

    pub fn values(&self) -> Vec<f32> {
        let (mut rank, mut shape) = (0, null());
        checked(unsafe { MXNDArrayGetShapeEx(self.0, &raw mut rank, &raw mut shape) }).unwrap();
        let mut values =
            vec![0.0; unsafe { std::slice::from_raw_parts(shape, rank as usize) }.iter().product::<i32>() as usize];
        checked(unsafe { MXNDArraySyncCopyToCPU(self.0, values.as_mut_ptr(), values.len()) }).map(|()| values).unwrap()
    }

    pub fn invoke(call: &str, inputs: &[&Self]) -> Outcome<Vec<Self>> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.0).collect();
        with_operator(call, |op, len, keys, texts| {
            outputs(|count, list| unsafe {
                MXImperativeInvokeEx(
                    op,
                    inputs.len() as i32,
                    inputs.as_ptr(),
                    count,
                    list,
                    len as i32,
                    keys,
                    texts,
                    null_mut(),
                )
            })
        })
    }

    pub fn overwrite(&self, call: &str, inputs: &[&Self]) -> Outcome<()> {
        let (inputs, mut count, mut list): (Vec<_>, _, _) =
            (inputs.iter().map(|input| input.0).collect(), 1, &raw const self.0);
        with_operator(call, |op, len, keys, texts| {
            checked(unsafe {
                MXImperativeInvokeEx(
                    op,
                    inputs.len() as i32,
                    inputs.as_ptr(),
                    &raw mut count,
                    &raw mut list,
                    len as i32,
                    keys,
                    texts,
                    null_mut(),
                )
            })
        })
    }

    pub fn mark(&self, gradient: &Self) {
        checked(unsafe { MXAutogradMarkVariables(1, &raw const self.0, &1, &raw const gradient.0) }).unwrap();
    }

    pub fn backward(&self) -> Outcome<()> {
        checked(unsafe { MXAutogradBackward(1, &raw const self.0, null(), 0) })
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        unsafe { MXNDArrayFree(self.0) };
    }
}

#[derive(Debug)]
pub struct Symbol(Raw);

impl Symbol {
    pub fn variable(name: &str) -> Self {
        Self(made(|out| unsafe { MXSymbolCreateVariable(terminated(name).as_ptr(), out) }).unwrap())
    }

    pub fn apply(name: &str, call: &str, inputs: &[&Self]) -> Outcome<Self> {
        let create = |op, len: usize, keys, texts| {
            made(|out| unsafe { MXSymbolCreateAtomicSymbol(op, len as u32, keys, texts, out) })
        };
        let (symbol, inputs): (_, Vec<_>) =
            (Self(with_operator(call, create)?), inputs.iter().map(|input| input.0).collect());
        checked(unsafe {
            MXSymbolCompose(symbol.0, terminated(name).as_ptr(), inputs.len() as u32, null(), inputs.as_ptr())
        })?;
        Ok(symbol)
    }

    pub fn from_json(text: &str) -> Outcome<Self> {
        made(|out| unsafe { MXSymbolCreateFromJSON(terminated(text).as_ptr(), out) }).map(Self)
    }

    pub fn to_json(&self) -> String {
        let mut text = null();
        checked(unsafe { MXSymbolSaveToJSON(self.0, &raw mut text) }).unwrap();
        unsafe { CStr::from_ptr(text) }.to_str().unwrap().into()
    }

    /// Runs it as a cached graph.
    pub fn call(&self, inputs: &[&Array]) -> Outcome<Vec<Array>> {
        let graph = made(|out| unsafe { MXCreateCachedOpEx(self.0, 0, null(), null(), out) })?;
        let inputs: Vec<_> = inputs.iter().map(|input| input.0).collect();
        let results = outputs(|count, list| unsafe {
            MXInvokeCachedOpEx(graph, inputs.len() as i32, inputs.as_ptr(), count, list, null_mut())
        });
        checked(unsafe { MXFreeCachedOp(graph) }).and(results)
    }
}

impl Drop for Symbol {
    fn drop(&mut self) {
        unsafe { MXSymbolFree(self.0) };
    }
}
