// Prints a recording's segments with their times.
//
//     cc example.c $(pkg-config --cflags --libs tgguf) -o example
//     ./example moonshine-tiny talk.m4a

#include <stdio.h>
#include <tgguf.h>

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s MODEL AUDIO [OPTIONS]\n", argv[0]);
        return 2;
    }
    const char *options = argc > 3 ? argv[3] : NULL;
    tgguf_model *model = NULL;
    tgguf_job *job = NULL;
    tgguf_transcript *transcript = NULL;

    tgguf_status status = tgguf_model_load(argv[1], 0, &model);
    if (status == TGGUF_OK) status = tgguf_submit_file(model, argv[2], options, &job);
    if (status == TGGUF_OK) status = tgguf_job_wait(job, -1, &transcript);

    // An incomplete transcript still has the text that could be had.
    size_t count;
    const tgguf_span *segments = tgguf_transcript_segments(transcript, &count);
    for (size_t i = 0; i < count; i++) {
        printf("[%.2f, %.2f] %s\n", segments[i].start, segments[i].end, segments[i].text);
    }
    if (status != TGGUF_OK) fprintf(stderr, "error: %s\n", tgguf_last_error());

    tgguf_transcript_free(transcript);
    tgguf_job_free(job);
    tgguf_model_free(model);
    return status != TGGUF_OK;
}
