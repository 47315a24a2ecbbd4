/* The C API of transcribe; see docs/c.md. cbindgen writes this file from capi/src. */

#ifndef TGGUF_H
#define TGGUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call went. `tgguf_last_error` has the reason of any status but the first two.
typedef enum {
  TGGUF_OK = 0,
  // The time ran out before there was a result.
  TGGUF_PENDING = 1,
  // There is a transcript, but it lacks some speech; see its gaps.
  TGGUF_INCOMPLETE = 2,
  // The model is missing, damaged, or not one of ours.
  TGGUF_BAD_MODEL = 3,
  // The audio is unreadable, damaged or out of range.
  TGGUF_BAD_AUDIO = 4,
  // An argument is not valid, or the model cannot do what it asks.
  TGGUF_UNSUPPORTED = 5,
  TGGUF_OUT_OF_MEMORY = 6,
  // Any other failure.
  TGGUF_FAILED = 7,
} tgguf_status;

// A recording that is being transcribed. Jobs that run at the same time are decoded together.
typedef struct tgguf_job tgguf_job;

// A model with its threads. Any number of threads can use it at once.
typedef struct tgguf_model tgguf_model;

// Takes audio as it is spoken. One thread uses it at a time.
typedef struct tgguf_stream tgguf_stream;

// What was said in a recording. The strings and arrays that it gives last until it is freed.
typedef struct tgguf_transcript tgguf_transcript;

// A segment, a word or a gap. Times are seconds from the start of the recording.
typedef struct {
  double start;
  double end;
  // For a gap, why it is missing.
  const char *text;
  // Counted from 1; 0 if it is not known.
  uint32_t speaker;
} tgguf_span;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's last failing call failed. It is valid until the next one fails.
const char *tgguf_last_error(void);

// Starts to transcribe an audio or video file. `options` is a JSON object, or null.
tgguf_status tgguf_submit_file(const tgguf_model *model,
                               const char *path,
                               const char *options,
                               tgguf_job **job);

// The same for `count` mono samples from -1 to 1, which are copied.
tgguf_status tgguf_submit_samples(const tgguf_model *model,
                                  const float *samples,
                                  size_t count,
                                  uint32_t sample_rate,
                                  const char *options,
                                  tgguf_job **job);

// Waits for the result; with a negative `timeout_ms`, for as long as that takes. There is a transcript after
// `TGGUF_OK`, and after `TGGUF_INCOMPLETE` too.
tgguf_status tgguf_job_wait(const tgguf_job *job,
                            int32_t timeout_ms,
                            tgguf_transcript **transcript);

// Stops the job, even while another thread waits for it. Its result is incomplete, with the text that was done.
void tgguf_job_cancel(const tgguf_job *job);

// It cancels any work that remains.
void tgguf_job_free(tgguf_job *job);

// Loads what the command line's `-m` takes, downloading it if need be. With 0 `threads`, it picks for you.
tgguf_status tgguf_model_load(const char *name,
                              size_t threads,
                              tgguf_model **model);

// Loads the speaker model that the option `diarize` needs: what `--speaker-model` takes, or for a null `name`
// the usual one, which is downloaded if need be.
tgguf_status tgguf_model_load_speakers(const tgguf_model *model,
                                       const char *name);

// Its jobs and streams go on.
void tgguf_model_free(tgguf_model *model);

// `options` is a JSON object, or null.
tgguf_status tgguf_stream_open(const tgguf_model *model,
                               uint32_t sample_rate,
                               const char *options,
                               tgguf_stream **stream);

// Takes `count` mono samples from -1 to 1, and returns once their events are ready.
tgguf_status tgguf_stream_feed(tgguf_stream *stream, const float *samples, size_t count);

// Makes all the audio so far final. More may follow.
tgguf_status tgguf_stream_finish(tgguf_stream *stream);

// The next event that is ready, as a JSON object; or null. It is valid until this is called again.
const char *tgguf_stream_next_event(tgguf_stream *stream);

// It cancels any work that remains.
void tgguf_stream_free(tgguf_stream *stream);

// The text of all the segments.
const char *tgguf_transcript_text(const tgguf_transcript *transcript);

// The code of the language that is spoken most. It is empty if that is not known.
const char *tgguf_transcript_language(const tgguf_transcript *transcript);

// In order of their starts.
const tgguf_span *tgguf_transcript_segments(const tgguf_transcript *transcript, size_t *count);

// There are none unless the options had `"timestamps": "word"`.
const tgguf_span *tgguf_transcript_words(const tgguf_transcript *transcript, size_t *count);

// Where speech may be missing. There are none unless the status was `TGGUF_INCOMPLETE`.
const tgguf_span *tgguf_transcript_gaps(const tgguf_transcript *transcript, size_t *count);

// Writes the transcript as `text`, `json`, `srt`, `vtt`, `tsv` or `rttm`.
tgguf_status tgguf_transcript_render(tgguf_transcript *transcript,
                                     const char *format,
                                     const char **rendered);

void tgguf_transcript_free(tgguf_transcript *transcript);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TGGUF_H */
