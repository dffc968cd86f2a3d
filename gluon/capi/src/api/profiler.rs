//! The profiler. It has only the process's own profile, since there are no servers.

use super::prelude::*;
use crate::profiler::{self, Object, Table};

#[unsafe(no_mangle)]
extern "C" fn MXSetProcessProfilerConfig(count: c_int, keys: List<Text>, texts: List<Text>, _store: Opaque) -> Status {
    guard(|| profiler::configure(&attributes(&keys, &texts, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXSetProcessProfilerState(is_started: c_int, _process: c_int, _store: Opaque) -> Status {
    guard(|| profiler::set_started(is_started != 0))
}

#[unsafe(no_mangle)]
extern "C" fn MXProcessProfilePause(is_paused: c_int, _process: c_int, _store: Opaque) -> Status {
    guard(|| {
        profiler::set_paused(is_paused != 0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXDumpProcessProfile(is_finished: c_int, _process: c_int, _store: Opaque) -> Status {
    guard(|| profiler::dump(is_finished != 0))
}

#[unsafe(no_mangle)]
extern "C" fn MXAggregateProfileStatsPrintEx(
    text: Out<Text>,
    resets: c_int,
    format: c_int,
    sort_by: c_int,
    is_ascending: c_int,
) -> Status {
    guard(|| {
        let table = Table {
            is_json: format == 1,
            sort_by: sort_by.count()?,
            is_ascending: is_ascending != 0,
            resets: resets != 0,
        };
        text.set(lend_text(&table.write()?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateDomain(name: Text, out: Out<Handle<Object>>) -> Status {
    guard(|| out.give(Object::new("", name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateEvent(name: Text, out: Out<Handle<Object>>) -> Status {
    guard(|| out.give(Object::new("event", name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateTask(domain: Handle<Object>, name: Text, out: Out<Handle<Object>>) -> Status {
    guard(|| out.give(Object::new(&domain.get()?.name, name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateFrame(domain: Handle<Object>, name: Text, out: Out<Handle<Object>>) -> Status {
    guard(|| out.give(Object::new(&domain.get()?.name, name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileCreateCounter(domain: Handle<Object>, name: Text, out: Out<Handle<Object>>) -> Status {
    guard(|| out.give(Object::new(&domain.get()?.name, name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileDestroyHandle(object: Owned<Object>) -> Status {
    guard(|| object.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileDurationStart(object: Handle<Object>) -> Status {
    guard(|| object.get().map(Object::start))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileDurationStop(object: Handle<Object>) -> Status {
    guard(|| object.get().map(Object::stop))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileSetCounter(counter: Handle<Object>, count: u64) -> Status {
    guard(|| counter.get().map(|counter| counter.count(|_| count.cast_signed())))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileAdjustCounter(counter: Handle<Object>, change: i64) -> Status {
    guard(|| counter.get().map(|counter| counter.count(|count| count.wrapping_add(change))))
}

#[unsafe(no_mangle)]
extern "C" fn MXProfileSetMarker(domain: Handle<Object>, name: Text, _scope: Text) -> Status {
    guard(|| {
        Object::new(&domain.get()?.name, name.read()?).mark();
        Ok(())
    })
}
