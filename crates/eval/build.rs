fn main() {
    // The bundled tasks are embedded as a folder, which the compiler does not watch for new files.
    println!("cargo::rerun-if-changed=tasks");
}
