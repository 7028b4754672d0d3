/* The provider of one onnxruntime session: claims nodes, and turns each group of them into a part. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "provider.h"

typedef struct Session {
    OrtEp ep; /* first, so that a pointer to it is one to the whole */
    AclParts parts;
} Session;

OrtStatus *status_of(AclStatus status)
{
    if (status == AclSuccess)
        return NULL;
    const char *text = AclGetLastError(), *colon = strchr(text, ':');
    if (colon && strncmp(text, "AclParts", strlen("AclParts")) == 0)
        text = colon + 2;
    /* Python's handler raised it inside our call. The program is to see it after onnxruntime's. */
    if (strncmp(text, "KeyboardInterrupt", strlen("KeyboardInterrupt")) == 0)
        raise(SIGINT);
    /* Only the last of these makes onnxruntime's Python interface try again on the CPU. */
    OrtErrorCode code = status == AclInvalidArgument    ? ORT_INVALID_ARGUMENT
                        : status != AclUnsupportedConfig ? ORT_FAIL
                                                         : ORT_EP_FAIL;
    char *message;
    if (asprintf(&message, "acl: %s", text) < 0)
        return out_of_memory();
    OrtStatus *made = ort.CreateStatus(code, message);
    free(message);
    return made;
}

static const char *get_name(const OrtEp *ep)
{
    (void)ep;
    return PROVIDER_NAME;
}

static OrtStatus *claim(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *claims)
{
    static const OrtNodeFusionOptions options = {API_VERSION, .drop_constant_initializers = true};
    OrtStatus *status = NULL;
    const OrtNode *parent = NULL;
    SCOPED_BUFFER(model);
    SCOPED_BUFFER(owner);
    describe_graph(&model, graph, &status);
    if (TRY(&status, ort.Graph_GetParentNode(graph, &parent)) && parent)
        describe_node(&owner, parent, graph, &status);
    LIST(OrtNode, nodes, Graph, Nodes, graph, &status);
    ARRAY(int32_t, numbers, nodes_count, &status);
    ARRAY(const OrtNode *, group, nodes_count, &status);
    if (!status && nodes_count)
        status = status_of(
            AclPartsClaim(((Session *)ep)->parts, model.data, model.size, owner.data, owner.size, numbers));
    for (int32_t number = 1; !status; number++) {
        size_t size = 0;
        for (size_t i = 0; i < numbers_count && size < group_count; i++)
            if (numbers[i] == number)
                group[size++] = nodes[i];
        if (!size)
            break;
        status = ort.EpGraphSupportInfo_AddNodesToFuse(claims, group, size, &options);
    }
    return status;
}

static void release_parts(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count)
{
    (void)ep;
    for (size_t i = 0; i < count; i++) {
        free(infos[i]);
        infos[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **context_nodes)
{
    (void)graphs, (void)context_nodes;
    OrtStatus *status = NULL;
    size_t made = 0;
    while (made < count && TRY(&status, create_part(((Session *)ep)->parts, fused[made], &infos[made])))
        made++;
    if (status)
        release_parts(ep, infos, made);
    return status;
}

/* The first call waits for any other thread that is starting the library, and that needs Python's lock,
 * which onnxruntime may have kept. */
static AclStatus create_unlocked(AclParts *parts, const char *const *keys, const char *const *values,
                                 size_t count)
{
    int (*is_running)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (!is_running || !is_running())
        return AclPartsCreate(parts, ort_version, keys, values, count);
    int (*ensure)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    void *(*save)(void) = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    void (*restore)(void *) = dlsym(RTLD_DEFAULT, "PyEval_RestoreThread");
    int before = ensure();
    void *thread = save();
    AclStatus status = AclPartsCreate(parts, ort_version, keys, values, count);
    restore(thread);
    release(before);
    return status;
}

OrtStatus *create_session(const OrtSessionOptions *options, OrtEp **ep)
{
    OrtStatus *status = NULL;
    OrtKeyValuePairs *entries;
    Session *session = calloc(1, sizeof *session);
    if (!session)
        return out_of_memory();
    if (TRY(&status, ort.GetSessionOptionsConfigEntries(options, &entries))) {
        const char *const *keys, *const *values;
        size_t count;
        ort.GetKeyValuePairs(entries, &keys, &values, &count);
        status = status_of(create_unlocked(&session->parts, keys, values, count));
        ort.ReleaseKeyValuePairs(entries);
    }
    if (status) {
        free(session);
        return status;
    }
    session->ep = (OrtEp){
        .ort_version_supported = API_VERSION,
        .GetName = get_name,
        .GetCapability = claim,
        .Compile = compile,
        .ReleaseNodeComputeInfos = release_parts,
    };
    *ep = &session->ep;
    return NULL;
}

/* Destroying fails only where there is nothing left to do: after fork, or once Python has ended. */
void release_session(OrtEp *ep)
{
    if (ep)
        AclPartsDestroy(((Session *)ep)->parts);
    free(ep);
}
