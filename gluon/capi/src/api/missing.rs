//! The functions of MXNet's library that mxrs lacks. Each fails with its own name, whatever it is given.

use super::prelude::*;

macro_rules! missing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            guard(|| bail!("mxrs does not have MXNet's function {}", stringify!($name)))
        }
    )*};
}

missing! {
    MXAggregateProfileStatsPrint MXAutogradComputeGradient MXAutogradGetSymbol MXBuildSubgraphByOpNames
    MXCreateCachedOp MXCreateCachedOpEX MXDumpProfile MXEnginePushAsync MXEnginePushAsyncND MXEnginePushSync
    MXEnginePushSyncND MXExecutorBackward MXExecutorBind MXExecutorBindX MXExecutorReshape
    MXExecutorSetMonitorCallback MXExecutorSimpleBind MXExecutorSimpleBindEx64 MXFuncDescribe MXFuncGetInfo
    MXFuncInvoke MXFuncInvokeEx MXGetFunction MXGetGPUMemoryInformation MXGetGPUMemoryInformation64
    MXImperativeInvoke MXInitPSEnv MXInvokeCachedOp MXKVStoreGetNumDeadNode MXKVStoreIsSchedulerNode
    MXKVStoreIsServerNode MXKVStorePull MXKVStorePullEx MXKVStoreRunServer MXKVStoreSendCommmandToServers
    MXKVStoreSetBarrierBeforeExit MXKVStoreSetGradientCompression MXKVStoreSetUpdater MXLoadLib MXNDArrayAt64
    MXNDArrayCreate MXNDArrayCreateEx64 MXNDArrayCreateFromSharedMem MXNDArrayCreateSparseEx64 MXNDArrayGetData
    MXNDArrayGetShape MXNDArrayGetShapeEx64 MXNDArrayReshape MXNDArraySlice64 MXNetFuncCall MXNetFuncFree
    MXNetFuncGetGlobal MXNetObjectFree MXPredSetMonitorCallback MXProfilePause MXReducePrecisionSymbol
    MXRemoveSubgraphPropertyOpNames MXRemoveSubgraphPropertyOpNamesV2 MXRtcCreate MXRtcCudaKernelCall
    MXRtcCudaKernelCreate MXRtcCudaKernelFree MXRtcCudaModuleCreate MXRtcCudaModuleFree MXRtcFree MXRtcPush
    MXSetNumOMPThreads MXSetProfilerConfig MXSetProfilerState MXSetSubgraphPropertyOpNames
    MXSetSubgraphPropertyOpNamesV2 MXSymbolGetAtomicSymbolName
    MXSymbolGrad MXSymbolInferShape MXSymbolInferShapeEx64 MXSymbolInferShapePartial MXSymbolInferShapePartialEx64
    MXSymbolListAtomicSymbolCreators MXTVMBridge NNAPISetLastError NNAddControlDeps NNGetLastError NNGetOpInfo
    NNGraphApplyPasses NNGraphCreate NNGraphFree NNGraphGetJSONAttr NNGraphGetSymbol NNGraphSetJSONAttr
    NNGraphSetNodeEntryListAttr_ NNListAllOpNames NNListUniqueOps NNSymbolCompose NNSymbolCopy
    NNSymbolCreateAtomicSymbol NNSymbolCreateGroup NNSymbolCreateVariable NNSymbolGetAttr NNSymbolGetChildren
    NNSymbolGetInternals NNSymbolGetNumOutputs NNSymbolGetOutput NNSymbolListAttrs NNSymbolListInputVariables
    NNSymbolListOutputNames NNSymbolPrint NNSymbolSetAttrs
}
