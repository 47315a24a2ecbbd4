//! Lets macOS link the module without libpython, outside maturin too.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
}
