/* The library's two exports, and the factory that they give onnxruntime. Nothing here starts Python. */
#include <string.h>

#include "provider.h"

Calls ort;
const char *ort_version;

static const char *get_name(const OrtEpFactory *factory)
{
    (void)factory;
    return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *factory)
{
    (void)factory;
    return "acl-runtime";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory)
{
    (void)factory;
    return 0;
}

static const char *get_version(const OrtEpFactory *factory)
{
    (void)factory;
    return ACL_RELEASE;
}

/* Whichever OpenCL device does the work, tensors come and go in the host's memory. So this is the CPU's. */
static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware, size_t count,
                              OrtEpDevice **devices, size_t most, size_t *made)
{
    OrtStatus *status = NULL;
    *made = 0;
    for (size_t i = 0; i < count && most && !*made; i++)
        if (ort.HardwareDevice_Type(hardware[i]) == OrtHardwareDeviceType_CPU)
            *made = TRY(&status, ort.CreateEpDevice(factory, hardware[i], NULL, NULL, devices));
    return status;
}

static OrtStatus *create_ep(OrtEpFactory *factory, const OrtHardwareDevice *const *hardware,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep)
{
    (void)factory, (void)hardware, (void)metadata, (void)count, (void)logger;
    return create_session(options, ep);
}

static void release_ep(OrtEpFactory *factory, OrtEp *ep)
{
    (void)factory;
    release_session(ep);
}

static OrtStatus *create_no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **transfer)
{
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *factory)
{
    (void)factory;
    return false;
}

/* It has no state, so it serves every registration, and a session may outlive its own. */
static OrtEpFactory the_factory = {
    .ort_version_supported = API_VERSION,
    .GetName = get_name,
    .GetVendor = get_vendor,
    .GetSupportedDevices = get_devices,
    .CreateEp = create_ep,
    .ReleaseEp = release_ep,
    .GetVendorId = get_vendor_id,
    .GetVersion = get_version,
    .CreateDataTransfer = create_no_transfer,
    .IsStreamAware = is_stream_aware,
};

#define TAKE_CALL(place, result, name, ...) ort.name = (result (*)(__VA_ARGS__))table[place];

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t most, size_t *made)
{
    (void)name, (void)logger;
    typedef void (*const *Table)(void);
    Table table = (Table)base->GetApi(API_VERSION);
    if (!table) {
        OrtStatus *(*create_status)(OrtErrorCode, const char *) = (void *)((Table)base->GetApi(1))[0];
        return create_status(ORT_FAIL, "acl's provider needs onnxruntime 1.23 or later");
    }
    API_CALLS(TAKE_CALL)
    ort_version = base->GetVersionString();
    /* Asking for a version that it lacks makes it print a complaint. */
    if (strverscmp(ort_version, "1.24") >= 0 && (table = (Table)base->GetApi(24))) {
        LATER_API_CALLS(TAKE_CALL)
    }
    table = (Table)ort.GetEpApi();
    EP_API_CALLS(TAKE_CALL)
    if ((*made = most > 0))
        factories[0] = &the_factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
    (void)factory;
    return NULL;
}
