//! Where the headers and libraries are, found from this executable so that the tree can be moved.

use std::path::{Path, PathBuf};

use crate::origin::{Origin, quoted};

pub struct Installation {
    /// What Ninf-G calls `NG_DIR`.
    pub root: PathBuf,
    pub lib: PathBuf,
}

impl Installation {
    /// The tree that this program is in, or Cargo's target folder.
    pub fn find() -> Result<Self, String> {
        let program = std::env::current_exe().map_err(|error| error.to_string())?;
        let bin = program.parent().unwrap_or(Path::new("/"));
        let root = bin.parent().unwrap_or(bin);
        (Self::at(root, root.join("lib")))
            .or_else(|| Self::at(bin, bin.to_owned()))
            .or_else(Self::named)
            .ok_or_else(|| missing(&root.join("lib/libninf.a")))
    }

    /// As [`find`](Self::find), for a client in C or Fortran. Cargo's target folder will not do.
    pub fn with_headers() -> Result<Self, String> {
        let found = Self::find()?;
        let header = found.root.join("include/grpc.h");
        match header.is_file() {
            true => Ok(found),
            false => Err(missing(&header)),
        }
    }

    /// For Ninf-G's tools: `$NG_DIR` if that is a tree of ours, and otherwise as [`find`](Self::find).
    pub fn for_ninfg() -> Result<Self, String> {
        Self::named().map_or_else(Self::find, Ok)
    }

    /// The command and the library with which a site builds, if `uname -m` says `machine` there.
    pub fn tools_for(&self, machine: &str) -> Result<(PathBuf, PathBuf), String> {
        if machine == std::env::consts::ARCH {
            let own = std::env::current_exe().map_err(|error| error.to_string())?;
            return Ok((own, self.lib.join("libninf.a")));
        }
        let tree = self.root.join("targets").join(machine);
        let (command, library) = (tree.join("bin/ninf"), tree.join("lib/libninf.a"));
        match command.is_file() && library.is_file() {
            true => Ok((command, library)),
            false => Err(format!(
                "the site's processor is {machine}, so a build there needs Ninf's tree for that; \
                 unpack the release for {machine} into {}",
                tree.display()
            )),
        }
    }

    fn named() -> Option<Self> {
        let root = std::path::absolute(std::env::var_os("NG_DIR")?).ok()?;
        Self::at(&root, root.join("lib"))
    }

    fn at(root: &Path, lib: PathBuf) -> Option<Self> {
        lib.join("libninf.a").is_file().then(|| Self {
            root: root.to_owned(),
            lib,
        })
    }
}

/// The commands that install a whole tree, from the same source as this program.
fn missing(file: &Path) -> String {
    let install = match Origin::of_this_program() {
        Some(Origin::Checkout(path)) => quoted(&format!("{path}/scripts/install.sh")) + " ~/ninf",
        Some(Origin::Git { url, revision }) => {
            let checkout =
                revision.map(|it| format!("git -C ninf-source checkout {}\n  ", quoted(&it)));
            format!(
                "git clone {} ninf-source\n  {}ninf-source/scripts/install.sh ~/ninf",
                quoted(&url),
                checkout.unwrap_or_default()
            )
        }
        None => "scripts/install.sh ~/ninf    # in a checkout of Ninf".to_owned(),
    };
    format!(
        "there is no {}.\n\
         C and Fortran need Ninf's library and headers, which Cargo does not install. To add them:\n  \
         {install}\n  \
         export PATH=~/ninf/bin:\"$PATH\"",
        file.display()
    )
}
