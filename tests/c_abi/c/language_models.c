/* Language models. The folder `tiny` holds a small seeded one. */
#include <aclcompute/AclLanguageModel.h>

#include "check.h"

typedef struct { char text[4096]; size_t size; int pieces, most; } Collected;

static bool collect(void *user_data, const char *text, size_t size)
{
    Collected *all = user_data;
    CHECK(size > 0 && text[size] == 0 && all->size + size < sizeof all->text);
    memcpy(all->text + all->size, text, size);
    all->size += size;
    return ++all->pieces != all->most;
}

ALONE(a_language_model_generates_until_it_is_told_to_stop)
{
    const char *prompt = "abcdefgijkmnopqrsuvw", *role = "user", *content = "a";
    AclLanguageModel model;
    AclGenerateOptions options = ACL_GENERATE_OPTIONS_INIT;
    Collected whole = {0}, part = {.most = 1}, answer = {0};
    open_fixture();
    OK(AclLoadLanguageModel(&model, ctx, "tiny", NULL));
    options.max_tokens = 30;
    OK(AclGenerate(model, prompt, &options, collect, &whole));
    OK(AclGenerate(model, prompt, NULL, collect, &part));
    OK(AclChat(model, &role, &content, 1, &options, collect, &answer));
    CHECK(whole.pieces > 1 && part.pieces == 1 && !memcmp(whole.text, part.text, part.size));
    FILE *file = fopen("texts", "wb");
    fwrite(whole.text, 1, whole.size, file);
    fwrite(answer.text, 1, answer.size, file);
    fclose(file);
    OK(AclDestroyLanguageModel(model));
    close_fixture();
}

ALONE(a_language_model_refuses_misuse)
{
    AclLanguageModel model = UNTOUCHED;
    AclLanguageModelOptions loading = ACL_LANGUAGE_MODEL_OPTIONS_INIT;
    AclGenerateOptions options = ACL_GENERATE_OPTIONS_INIT;
    open_fixture();
    INVALID(AclLoadLanguageModel(&model, ctx, "missing.gguf", NULL));
    SAYS("missing.gguf");
    INVALID(AclLoadLanguageModel(&model, ctx, NULL, NULL));
    loading.precision = AclInt8;
    INVALID(AclLoadLanguageModel(&model, ctx, "tiny", &loading));
    CHECK(model == UNTOUCHED);
    loading.precision = AclFloat32;
    loading.context_length = 4;
    OK(AclLoadLanguageModel(&model, ctx, "tiny", &loading));
    INVALID(AclGenerate(model, "abcde", NULL, collect, NULL));
    SAYS("the context holds 4");
    INVALID(AclGenerate(model, "\xff", NULL, collect, NULL));
    INVALID(AclGenerate(model, "a", NULL, NULL, NULL));
    INVALID(AclChat(model, NULL, NULL, 1, NULL, collect, NULL));
    options.top_p = 2;
    INVALID(AclGenerate(model, "a", &options, collect, NULL));
    SAYS("top_p");
    OK(AclDestroyLanguageModel(model));
    INVALID(AclDestroyLanguageModel(model));
    close_fixture();
}
