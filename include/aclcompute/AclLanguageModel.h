/* Language models: load one, and have it continue a text or answer in a conversation.
 * arm_compute/Acl.h gives the rules that all functions share. All text is UTF-8.
 */
#ifndef ACLCOMPUTE_LANGUAGE_MODEL_H
#define ACLCOMPUTE_LANGUAGE_MODEL_H

#include "aclcompute/AclExt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AclLanguageModel_ *AclLanguageModel;

/* A field of 0 takes its default. */
typedef struct AclLanguageModelOptions {
    size_t struct_size;
    const char *quantize;   /* a GGUF type, such as "q4_0", for the matrices that are stored as floats */
    AclDataType precision;  /* AclFloat32 or AclFloat16, for the cache and for what the weights multiply */
    int32_t context_length; /* by default the model's own, up to 8,192 tokens */
} AclLanguageModelOptions;

#define ACL_LANGUAGE_MODEL_OPTIONS_INIT {sizeof(AclLanguageModelOptions), NULL, AclDataTypeUnknown, 0}

/* `source` is a .gguf file, a folder of safetensors, or a name on the Hugging Face hub. `options` may be null.
 *
 * Ownership: you destroy *model with AclDestroyLanguageModel, before its context. The files are not needed
 *            after the call.
 * Threads:   safe.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, a bad option, or a file that is missing, cut
 *            short or damaged; AclUnsupportedConfig if the llm extra is not installed, or for an architecture,
 *            type or tokenizer that acl lacks; AclOutOfMemory if the model does not fit the device. */
AclStatus AclLoadLanguageModel(AclLanguageModel *model, AclContext ctx, const char *source,
                               const AclLanguageModelOptions *options);

/* Ownership: its weights and its cache are freed.
 * Threads:   not while another thread uses this model.
 * Statuses:  AclInvalidArgument for a bad handle. */
AclStatus AclDestroyLanguageModel(AclLanguageModel model);

/* A field of 0 turns its rule off. With a temperature of 0, each token is the likeliest. */
typedef struct AclGenerateOptions {
    size_t struct_size;
    uint64_t seed; /* 0 for other draws at every call */
    int32_t max_tokens;
    int32_t top_k;
    float temperature;
    float top_p;
    float min_p;
    float repetition_penalty;
} AclGenerateOptions;

#define ACL_GENERATE_OPTIONS_INIT {sizeof(AclGenerateOptions), 0, 0, 0, 0, 0, 0, 0}

/* Given each piece of text as it comes, in whole characters. `text` lasts until the call returns, and has a 0
 * after its `size` bytes. Return false to stop. */
typedef bool (*AclTextCallback)(void *user_data, const char *text, size_t size);

/* Continue a text, until a stop token, `max_tokens` or the end of the context. Text that spells a control
 * token is only text. `options` may be null.
 *
 * Ownership: nothing changes hands.
 * Threads:   safe. Calls on one model take turns.
 * Statuses:  AclInvalidArgument for a bad handle, a null pointer, a bad option, text that is not UTF-8, or a
 *            prompt that is empty or longer than the context. */
AclStatus AclGenerate(AclLanguageModel model, const char *prompt, const AclGenerateOptions *options,
                      AclTextCallback callback, void *user_data);

/* Answer `count` messages, through the model's chat template. A role is "system", "user" or "assistant". The
 * model does not read again what its last call began with, so pass the whole conversation each time.
 *
 * Ownership: nothing changes hands.
 * Threads:   as AclGenerate.
 * Statuses:  as AclGenerate; AclInvalidArgument also if the model has no template, or that refuses the roles. */
AclStatus AclChat(AclLanguageModel model, const char *const *roles, const char *const *contents, size_t count,
                  const AclGenerateOptions *options, AclTextCallback callback, void *user_data);

#ifdef __cplusplus
}
#endif

#endif
