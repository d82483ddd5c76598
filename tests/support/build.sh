# shellcheck shell=bash
# Shared by the scripts that build before they run. They work from the top of the checkout.

# build_tree FOLDER [CMAKE_OPTION...]: configure and build, quietly unless it fails.
build_tree() {
    local folder=$1 output
    shift
    echo "building $folder"
    mkdir -p "$folder"
    # Two lanes may want the same build at once.
    output=$(flock "$folder" cmake -S . -B "$folder" "$@" 2>&1 &&
        flock "$folder" cmake --build "$folder" --parallel "$(nproc)" 2>&1) && return
    echo "$output" >&2
    return 1
}
