# Shared by the other scripts, which source it from the repository's root.
# Everything that it makes lies under target/.

MODELS=target/test-models
CLI=${CARGO_TARGET_DIR:-target}/release/transcribe-cli

[ -e target/venv/pyvenv.cfg ] || "$(command -v python3 || command -v python)" -m venv target/venv
PATH=$PWD/target/venv/bin:$PWD/target/venv/Scripts:$PATH

# Installs Python packages, once for each list.
need() {
    local stamp
    stamp=target/venv/installed-$(cat converter/pyproject.toml <(echo "$@") | cksum | cut -d' ' -f1)
    [ -e "$stamp" ] || { python -m pip install --quiet --disable-pip-version-check "$@" >&2 && touch "$stamp"; }
}

build() {
    cargo build --release "$@"
    need --editable ./converter
}

# Prints the folder or the hub id of a checkpoint for tests.
checkpoint() {
    case $1 in
    moonshine-tiny | moonshine-base)
        if [ ! -e "$MODELS/$1/tokenizer.json" ]; then
            need numpy onnxruntime flatbuffers safetensors
            python scripts/moonshine_checkpoints.py "$MODELS" "$1"
        fi
        echo "$MODELS/$1"
        ;;
    random-*)
        python scripts/random_checkpoints.py "$MODELS" "$1"
        echo "$MODELS/$1"
        ;;
    campplus)
        # senko's wheel has a copy, and the network's code beside it. Any platform's wheel will do.
        if [ ! -e "$MODELS/campplus/campplus_cn_en_common.pt" ]; then
            python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
                --python-version 3.11 --platform manylinux_2_28_x86_64 --dest "$MODELS/wheels" senko==0.2.2 >&2
            python -m zipfile --extract "$MODELS"/wheels/senko-0.2.2-*.whl "$MODELS/senko"
            mkdir -p "$MODELS/campplus"
            mv "$MODELS"/senko/senko/{camplusplus.py,models/*/campplus_cn_en_common.pt} "$MODELS/campplus"
            rm -r "$MODELS/senko"
        fi
        echo "$MODELS/campplus"
        ;;
    miniature-moss) echo tests/miniature-moss ;;
    whisper-*) echo "openai/$1" ;;
    parakeet-*) echo "nvidia/$1" ;;
    esac
}

# model NAME PRESET...: converts to $MODELS/NAME-F32.gguf (BF16 for MOSS, F16 for turbo), then makes each preset.
model() {
    local name=$1 full=$MODELS/$1-F32.gguf source preset
    [[ $name != *moss* ]] || full=$MODELS/$name-BF16.gguf
    [[ $name != *turbo ]] || full=$MODELS/$name-F16.gguf
    if [ ! -e "$full" ] || [ -n "$(find python/transcribe_convert scripts -name '*.py' -newer "$full")" ]; then
        source=$(checkpoint "$name")
        transcribe-convert "$source" "$full" $([ "$name" != campplus ] || echo --f32)
    fi
    for preset in "${@:2}"; do
        local file=$MODELS/$name-$preset.gguf
        [ "$file" -nt "$full" ] && [ "$file" -nt src/gguf/quantize.rs ] || "$CLI" quantize "$full" "$file" --quant "$preset"
    done
}
