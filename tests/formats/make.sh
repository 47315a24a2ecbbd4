#!/usr/bin/env bash
# Saves the sample's first clause in the formats that the tests cannot write themselves. Needs ffmpeg.
set -euo pipefail
cd "$(dirname "$0")"
save() { ffmpeg -v error -y -t 2.95 -i ../../samples/harbour.wav "${@:2}" -bitexact "$1"; }
video=(-f lavfi -i color=d=3:s=16x16:r=2 -c:a aac -b:a 32k)

save alaw.wav -c:a pcm_alaw -ar 8000
save mulaw.wav -c:a pcm_mulaw -ar 8000
save ima.wav -c:a adpcm_ima_wav
save ms.wav -c:a adpcm_ms
save rf64.wav -rf64 always -c:a pcm_u8
save clip.flac
save clip.aiff
save clip.caf
save clip.mp3 -ar 44100 -b:a 48k
save uncounted.mp3 -q:a 6 -write_xing 0
save clip.m4a -ar 22050 -b:a 32k -movflags +faststart
save clip.aac -b:a 32k
save alac.m4a -c:a alac
save vorbis.ogg -c:a libvorbis -page_duration 200000
save celt.opus -b:a 64k -ac 2 -page_duration 200000
save silk.opus -b:a 12k -application voip
save surround.opus -b:a 96k -ac 6
save clip.webm -b:a 24k
save video.mp4 "${video[@]}"
save video.mkv "${video[@]}"
save ac3.mkv -t 0.2 -c:a ac3 -ar 48000
save clip.wma -t 0.2
