//! Data iterators and RecordIO files.

use std::sync::Mutex;

use mxrs_engine::fork::lock;
use mxrs_gluon::data::{RecordAppender, RecordCursor};

use super::prelude::*;
use crate::iterators::{Batches, KINDS, Kind};

#[unsafe(no_mangle)]
extern "C" fn MXListDataIters(count: Out<c_uint>, kinds: Out<List<Handle<Kind>>>) -> Status {
    guard(|| count.set_count(KINDS.len()).and(kinds.set(lend(KINDS.iter().map(Handle::of).collect()))))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetIterInfo(
    kind: Handle<Kind>,
    name: Out<Text>,
    description: Out<Text>,
    count: Out<c_uint>,
    names: Out<List<Text>>,
    types: Out<List<Text>>,
    descriptions: Out<List<Text>>,
) -> Status {
    guard(|| {
        name.set(lend_text(kind.get()?.name))?;
        description.set(lend_text(&format!(
            "MXNet 1.9.1's {}, on mxrs. It takes its settings by keyword.",
            kind.get()?.name
        )))?;
        [names, types, descriptions].iter().try_for_each(|list| list.set(List::NULL)).and(count.set(0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterCreateIter(
    kind: Handle<Kind>,
    count: c_uint,
    keys: List<Text>,
    texts: List<Text>,
    out: Out<Handle<Batches>>,
) -> Status {
    guard(|| out.give(kind.get()?.create(&attributes(&keys, &texts, count)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterFree(batches: Owned<Batches>) -> Status {
    guard(|| batches.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterBeforeFirst(batches: Handle<Batches>) -> Status {
    guard(|| batches.get().map(Batches::reset))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterNext(batches: Handle<Batches>, has_next: Out<c_int>) -> Status {
    guard(|| has_next.set(batches.get()?.advance()?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetData(batches: Handle<Batches>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(batches.get()?.batch()?.data))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetLabel(batches: Handle<Batches>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(batches.get()?.batch()?.label))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetPadNum(batches: Handle<Batches>, pad: Out<c_int>) -> Status {
    guard(|| pad.set_count(batches.get()?.batch()?.pad))
}

#[unsafe(no_mangle)]
extern "C" fn MXDataIterGetIndex(batches: Handle<Batches>, out: Out<List<u64>>, count: Out<u64>) -> Status {
    guard(|| {
        let ids = batches.get()?.batch()?.ids;
        count.set_count(ids.len()).and(out.set(lend(ids)))
    })
}

type Writer = Mutex<RecordAppender>;
type Reader = Mutex<RecordCursor>;

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterCreate(path: Text, out: Out<Handle<Writer>>) -> Status {
    guard(|| out.give(RecordAppender::create(path.read()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterFree(writer: Owned<Writer>) -> Status {
    guard(|| writer.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterWriteRecord(writer: Handle<Writer>, bytes: List<u8>, len: usize) -> Status {
    guard(|| lock(writer.get()?).write(bytes.items(len)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterTell(writer: Handle<Writer>, offset: Out<usize>) -> Status {
    guard(|| offset.set(lock(writer.get()?).offset() as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderCreate(path: Text, out: Out<Handle<Reader>>) -> Status {
    guard(|| out.give(RecordCursor::open(path.read()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderFree(reader: Owned<Reader>) -> Status {
    guard(|| reader.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderReadRecord(reader: Handle<Reader>, bytes: Out<List<u8>>, len: Out<usize>) -> Status {
    guard(|| {
        let record = lock(reader.get()?).read()?;
        len.set(record.as_ref().map_or(0, Vec::len)).and(bytes.set(record.map_or(List::NULL, |record| lend(record))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderSeek(reader: Handle<Reader>, offset: usize) -> Status {
    guard(|| reader.get().map(|reader| lock(reader).seek(offset as u64)))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderTell(reader: Handle<Reader>, offset: Out<usize>) -> Status {
    guard(|| offset.set(lock(reader.get()?).offset() as usize))
}
