//! Names the shared library within itself, so that a program does not record the path that it was linked from; and
//! keeps our dependencies' C functions out of it.

fn main() {
    let link = |argument: &str| println!("cargo::rustc-link-arg-cdylib=-Wl,{argument}");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => {
            link("-soname,libtgguf.so");
            // ferrous-opencc has functions with the names of OpenCC's own.
            link("--exclude-libs,ALL");
        }
        Ok("macos") => link("-install_name,@rpath/libtgguf.dylib"),
        _ => {}
    }
}
