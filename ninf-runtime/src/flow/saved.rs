//! What a graph's journal needs of data handles: a name for each value, and a saved copy of it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::datum::SiteFile;
use super::{DataHandle, Datum, Keeper};
use crate::store::file::FileSpec;
use crate::store::{Form, Kind};
use crate::wire::Digest;
use crate::{Error, Result, Site, Value, lock};

/// A value that has been written to a file on a site.
#[derive(Serialize, Deserialize)]
pub(crate) struct Saved(Form, FileSpec);

impl Saved {
    /// Whether the file is as it was left. One that this machine cannot see is checked when it is used.
    pub fn is_intact(&self, site: &Site) -> bool {
        let look = |path: std::path::PathBuf| {
            FileSpec::new(&path, Some(Kind::File))
                .find()
                .ok()
                .map(|it| it.stamp)
        };
        site.path_here(self.1.path.as_ref())
            .is_none_or(|path| look(path) == self.1.stamp)
    }
}

impl DataHandle<Value> {
    /// The digest of the calls that have led to its value, or else of that value itself.
    pub(crate) fn lineage(&self) -> Result<Digest> {
        let want = lock(&self.cell).want()?;
        if let Some(known) = want.lineage.get() {
            return Ok(*known);
        }
        let file = want.lock().file.as_ref().map(|it| it.spec.clone());
        let digest = match file.filter(|it| it.stamp.is_some()) {
            Some(spec) => Digest::of(&serde_json::to_vec(&spec).map_err(Error::argument)?),
            None => self.digest_of_content()?,
        };
        Ok(*want.lineage.get_or_init(|| digest))
    }

    fn digest_of_content(&self) -> Result<Digest> {
        if self.wait_for_info()?.ty != Some(ninf_model::Type::File) {
            return Ok(crate::journal::outcome::digest_of(&self.fetch()?));
        }
        let copy = tempfile::NamedTempFile::new()
            .map_err(|it| Error::system("make a temporary file", it))?;
        self.fetch_to(copy.path())
            .and_then(|()| Digest::of_file(copy.path()))
    }

    pub(crate) fn set_lineage(&self, digest: Digest) {
        let _ = lock(&self.cell).want().map(|it| it.lineage.set(digest));
    }

    /// Waits for the value, and writes it to a file whose folder is made if need be.
    pub(crate) fn save_on(&self, site: &Site, path: &Path) -> Result<Saved> {
        let (form, spec) = self.write_on(site, path, true)?;
        Ok(Saved(form, spec))
    }

    /// Gives the handle a saved value, as the call that made that would have.
    pub(crate) fn resume(
        &self,
        site: &Site,
        Saved(form, spec): Saved,
        keeper: &Keeper,
    ) -> Result<()> {
        let mut datum = Datum::on_site(SiteFile::new(site, spec), Some(form.checked()?));
        datum.is_result = true;
        lock(&self.cell).rebind(datum, keeper);
        Ok(())
    }
}
