//! Building symbols, and looking into them.

use std::io::Write;

use mxrs_storage::file::{Staged, read_text};

use super::prelude::*;
use crate::operators::Signature;
use crate::symbol::Graph;

type NewSymbol = Out<Handle<Symbol>>;

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateAtomicSymbol(
    signature: Handle<Signature>,
    count: c_uint,
    keys: List<Text>,
    texts: List<Text>,
    out: NewSymbol,
) -> Status {
    guard(|| out.give(Symbol::operator(Signature::named(signature.get()?.name)?, attributes(&keys, &texts, count)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateVariable(name: Text, out: NewSymbol) -> Status {
    guard(|| out.give(Symbol::variable(name.read()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateGroup(count: c_uint, symbols: List<Handle<Symbol>>, out: NewSymbol) -> Status {
    guard(|| {
        out.give(Symbol {
            outputs: symbols.objects(count)?.into_iter().flat_map(|symbol| symbol.outputs.clone()).collect(),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateFromJSON(text: Text, out: NewSymbol) -> Status {
    guard(|| out.give(Symbol::from_json(text.read()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCreateFromFile(path: Text, out: NewSymbol) -> Status {
    guard(|| {
        let path = path.read()?;
        out.give(Symbol::from_json(&read_text(path)?).map_err(|error| Error::Invalid(format!("{path}: {error}")))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSaveToJSON(symbol: Handle<Symbol>, text: Out<Text>) -> Status {
    guard(|| text.set(lend_text(&symbol.get()?.to_json())))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSaveToFile(symbol: Handle<Symbol>, path: Text) -> Status {
    guard(|| {
        let mut file = Staged::create(path.read()?)?;
        file.write_all(symbol.get()?.to_json().as_bytes())?;
        Ok(file.commit()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolFree(symbol: Owned<Symbol>) -> Status {
    guard(|| symbol.free())
}

#[unsafe(no_mangle)]
extern "C" fn NNSymbolFree(symbol: Owned<Symbol>) -> Status {
    guard(|| symbol.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCopy(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| out.give(Graph::of(symbol.get()?).copy_without(|_| false)))
}

#[unsafe(no_mangle)]
extern "C" fn MXShallowCopySymbol(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| out.give(symbol.get()?.clone()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolRemoveAmpCast(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| {
        out.give(Graph::of(symbol.get()?).copy_without(|body| ["amp_cast", "amp_multicast"].contains(&body.kind())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXGenAtomicSymbolFromSymbol(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| {
        let body = symbol.get()?.node().map(|node| node.body());
        let Some((body, (signature, _))) = body.as_ref().and_then(|body| Some((body, body.operator.as_ref()?))) else {
            bail!("only the outputs of one operator have an atomic symbol")
        };
        out.give(Symbol::operator(signature, body.attributes.clone())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCompose(
    symbol: Handle<Symbol>,
    name: Text,
    count: c_uint,
    keys: List<Text>,
    inputs: List<Handle<Symbol>>,
) -> Status {
    guard(|| {
        let keys = (!keys.is_null()).then(|| keys.texts(count)).transpose()?;
        symbol.get()?.compose(name.optional()?, keys.as_deref(), &inputs.objects(count)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolPrint(symbol: Handle<Symbol>, text: Out<Text>) -> Status {
    guard(|| text.set(lend_text(&Graph::of(symbol.get()?).describe())))
}

#[track_caller]
fn give_found(found: Option<&str>, text: Out<Text>, is_found: Out<c_int>) -> Result<()> {
    is_found.set(found.is_some().into())?;
    text.set(if let Some(found) = found { lend_text(found) } else { Text::NULL })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetName(symbol: Handle<Symbol>, name: Out<Text>, is_found: Out<c_int>) -> Status {
    guard(|| give_found(symbol.get()?.node().map(|node| node.body().name.clone()).as_deref(), name, is_found))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetAttr(symbol: Handle<Symbol>, key: Text, text: Out<Text>, is_found: Out<c_int>) -> Status {
    guard(|| {
        let (body, key) = (symbol.get()?.node().map(|node| node.body()), key.read()?);
        let outputs = Vec::from_iter(symbol.get()?.outputs.iter().map(|entry| entry.output.to_string())).join(", ");
        let found = body.as_ref().and_then(|body| match key {
            "_value_index" => Some(&outputs[..]),
            "name" => Some(&body.name[..]),
            "op_name" => Some(body.kind()),
            _ => body.attributes.text(key),
        });
        give_found(found, text, is_found)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolSetAttr(symbol: Handle<Symbol>, key: Text, text: Text) -> Status {
    guard(|| symbol.get()?.set_attribute(key.read()?, text.read()?))
}

#[track_caller]
fn give_texts(texts: Vec<impl AsRef<str>>, count: Out<c_uint>, out: Out<List<Text>>) -> Result<()> {
    count.set_count(texts.len()).and(out.set(lend_texts(texts)))
}

#[track_caller]
fn give_pairs(pairs: Vec<[String; 2]>, count: Out<c_uint>, out: Out<List<Text>>) -> Result<()> {
    count.set_count(pairs.len()).and(out.set(lend_texts(pairs.concat())))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListAttr(symbol: Handle<Symbol>, count: Out<c_uint>, out: Out<List<Text>>) -> Status {
    guard(|| {
        let graph = Graph::of(symbol.get()?);
        let bodies = graph.nodes.iter().map(|placed| &placed.body);
        let pairs = bodies
            .flat_map(|body| body.attributes.listed().map(|(key, text)| [format!("{}${key}", body.name), text.into()]));
        give_pairs(pairs.collect(), count, out)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListAttrShallow(symbol: Handle<Symbol>, count: Out<c_uint>, out: Out<List<Text>>) -> Status {
    guard(|| {
        let body = symbol.get()?.outputs.first().map(|entry| entry.node.body());
        give_pairs(
            body.iter()
                .flat_map(|body| body.attributes.listed())
                .map(|(key, text)| [key.into(), text.into()])
                .collect(),
            count,
            out,
        )
    })
}

fn names(symbol: &Handle<Symbol>, places: fn(&Graph) -> Vec<usize>) -> Result<Vec<String>> {
    let graph = Graph::of(symbol.get()?);
    Ok(places(&graph).into_iter().map(|at| graph.name(at).into()).collect())
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListArguments(symbol: Handle<Symbol>, count: Out<c_uint>, out: Out<List<Text>>) -> Status {
    guard(|| give_texts(names(&symbol, Graph::arguments)?, count, out))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListAuxiliaryStates(symbol: Handle<Symbol>, count: Out<c_uint>, out: Out<List<Text>>) -> Status {
    guard(|| give_texts(names(&symbol, Graph::states)?, count, out))
}

#[unsafe(no_mangle)]
extern "C" fn NNSymbolListInputNames(
    symbol: Handle<Symbol>,
    which: c_int,
    count: Out<c_uint>,
    out: Out<List<Text>>,
) -> Status {
    guard(|| {
        let places = match which {
            1 => Graph::arguments,
            2 => Graph::states,
            _ => |graph: &Graph| graph.variables.clone(),
        };
        give_texts(names(&symbol, places)?, count, out)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolListOutputs(symbol: Handle<Symbol>, count: Out<c_uint>, out: Out<List<Text>>) -> Status {
    guard(|| give_texts(symbol.get()?.output_names(), count, out))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetNumOutputs(symbol: Handle<Symbol>, count: Out<c_uint>) -> Status {
    guard(|| count.set_count(symbol.get()?.outputs.len()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetInternals(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| out.give(Graph::of(symbol.get()?).internals()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetChildren(symbol: Handle<Symbol>, out: NewSymbol) -> Status {
    guard(|| out.give(symbol.get()?.children()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetOutput(symbol: Handle<Symbol>, index: c_uint, out: NewSymbol) -> Status {
    guard(|| {
        let outputs = &symbol.get()?.outputs;
        let Some(entry) = outputs.get(index as usize) else {
            bail!("a symbol of {} outputs has no output {index}", outputs.len())
        };
        out.give(Symbol { outputs: vec![entry.clone()] })
    })
}

/// New handles, which the caller frees, in a list that it does not.
#[track_caller]
fn give_symbols(symbols: Vec<Symbol>, out: Out<List<Handle<Symbol>>>, count: Out<c_int>) -> Result<()> {
    count.set_count(symbols.len()).and(out.set(lend(symbols.into_iter().map(Handle::new).collect())))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetInputSymbols(
    symbol: Handle<Symbol>,
    out: Out<List<Handle<Symbol>>>,
    count: Out<c_int>,
) -> Status {
    guard(|| {
        let graph = Graph::of(symbol.get()?);
        give_symbols(graph.variables.iter().map(|&at| graph.nodes[at].node.clone().into()).collect(), out, count)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolCutSubgraph(symbol: Handle<Symbol>, out: Out<List<Handle<Symbol>>>, count: Out<c_int>) -> Status {
    guard(|| give_symbols(symbol.get()?.cut_subgraph()?, out, count))
}
