// Every call that the example leaves out, and null in each place. Arguments: a model, float32 PCM at 16 kHz, and a
// speaker model.

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <tgguf.h>

static float samples[16000 * 30];

static void recordings(tgguf_model *model, size_t count) {
    tgguf_job *job;
    tgguf_transcript *transcript;
    assert(tgguf_submit_samples(model, samples, count, 16000, "{\"timestamps\": \"word\"}", &job) == TGGUF_OK);
    assert(tgguf_job_wait(job, 0, &transcript) == TGGUF_PENDING && !transcript);
    assert(tgguf_job_wait(job, -1, &transcript) == TGGUF_OK);
    size_t spans;
    const tgguf_span *words = tgguf_transcript_words(transcript, &spans);
    assert(spans > 30 && !strcmp(words[1].text, "morning") && words[1].start < words[1].end);
    assert(strstr(tgguf_transcript_text(transcript), "morning train"));
    assert(!strcmp(tgguf_transcript_language(transcript), "en"));
    assert(!tgguf_transcript_gaps(transcript, &spans) && spans == 0);
    const char *rendered;
    assert(tgguf_transcript_render(transcript, "vtt", &rendered) == TGGUF_OK && !strncmp(rendered, "WEBVTT", 6));
    assert(tgguf_transcript_render(transcript, "doc", &rendered) == TGGUF_UNSUPPORTED && !rendered);
    tgguf_transcript_free(transcript);
    assert(tgguf_job_wait(job, -1, &transcript) == TGGUF_UNSUPPORTED && !transcript);
    tgguf_job_free(job);

    assert(tgguf_submit_samples(model, samples, count, 16000, NULL, &job) == TGGUF_OK);
    tgguf_job_cancel(job);
    assert(tgguf_job_wait(job, -1, &transcript) == TGGUF_INCOMPLETE);
    assert(strstr(tgguf_transcript_gaps(transcript, &spans)->text, "cancelled"));
    tgguf_transcript_free(transcript);
    tgguf_job_free(job);
}

static void speakers(tgguf_model *model, const char *speaker_model, size_t count) {
    tgguf_job *job;
    tgguf_transcript *transcript;
    const char *options = "{\"speaker_names\": [\"Ann\"]}", *text;
    assert(tgguf_submit_samples(model, samples, count, 16000, options, &job) == TGGUF_UNSUPPORTED);
    assert(tgguf_model_load_speakers(NULL, speaker_model) == TGGUF_UNSUPPORTED);
    assert(tgguf_model_load_speakers(model, speaker_model) == TGGUF_OK);
    assert(tgguf_submit_samples(model, samples, count, 16000, options, &job) == TGGUF_OK);
    assert(tgguf_job_wait(job, -1, &transcript) == TGGUF_OK);
    assert(tgguf_transcript_segments(transcript, NULL)->speaker == 1);
    assert(tgguf_transcript_render(transcript, "text", &text) == TGGUF_OK && !strncmp(text, "Ann: The", 8));
    tgguf_transcript_free(transcript);
    tgguf_job_free(job);
}

static void mistakes(tgguf_model *model) {
    tgguf_model *other;
    tgguf_job *job;
    assert(tgguf_model_load("missing.gguf", 0, &other) == TGGUF_BAD_MODEL && !other);
    assert(tgguf_model_load(NULL, 0, &other) == TGGUF_UNSUPPORTED);
    assert(tgguf_model_load("missing.gguf", 0, NULL) == TGGUF_UNSUPPORTED);
    assert(tgguf_submit_file(model, "missing.wav", NULL, &job) == TGGUF_BAD_AUDIO && !job);
    assert(tgguf_submit_samples(NULL, samples, 9, 16000, NULL, &job) == TGGUF_UNSUPPORTED);
    assert(tgguf_submit_samples(model, NULL, 9, 16000, NULL, &job) == TGGUF_UNSUPPORTED);
    assert(tgguf_submit_samples(model, samples, 9, 0, NULL, &job) == TGGUF_BAD_AUDIO);
    assert(tgguf_submit_samples(model, samples, 9, 16000, "{\"beams\": 2}", &job) == TGGUF_UNSUPPORTED);
    assert(strstr(tgguf_last_error(), "beams"));
    assert(tgguf_stream_finish(NULL) == TGGUF_UNSUPPORTED && !tgguf_stream_next_event(NULL));
    tgguf_job_cancel(NULL);
}

int main(int argc, char **argv) {
    assert(argc == 4);
    FILE *file = fopen(argv[2], "rb");
    size_t count = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, file);
    fclose(file);
    tgguf_model *model;
    assert(tgguf_model_load(argv[1], 0, &model) == TGGUF_OK);
    recordings(model, count);
    speakers(model, argv[3], count);
    mistakes(model);

    tgguf_stream *stream;
    assert(tgguf_stream_open(model, 16000, NULL, &stream) == TGGUF_OK);
    tgguf_model_free(model);
    assert(tgguf_stream_feed(stream, samples, count) == TGGUF_OK && tgguf_stream_finish(stream) == TGGUF_OK);
    for (const char *event; (event = tgguf_stream_next_event(stream));) puts(event);
    tgguf_stream_free(stream);
}
