//! MXNet's own model repository, as Gluon's model zoo reads it.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use mxrs_gluon::storage::file::Staged;
use mxrs_gluon::{Error, Result};
use sha1::{Digest, Sha1};

use super::hub::Hub;
use super::transfer::{LARGEST_UNPINNED, Progress, hexadecimal};

const ADDRESS: &str = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com";

/// The SHA-1 sum of each network's weights, as MXNet 1.9.1 and GluonCV publish them.
const SUMS: &[(&str, &str)] = &[
    ("alexnet", "44335d1f0046b328243b32a26a4fbd62d9057b45"),
    ("densenet121", "f27dbf2dbd5ce9a80b102d89c7483342cd33cb31"),
    ("densenet161", "b6c8a95717e3e761bd88d145f4d0a214aaa515dc"),
    ("densenet169", "2603f878403c6aa5a71a124c4a3307143d6820e9"),
    ("densenet201", "1cdbc116bc3a1b65832b18cf53e1cb8e7da017eb"),
    ("inceptionv3", "ed47ec45a937b656fcc94dabde85495bbef5ba1f"),
    ("mobilenet0.25", "9f83e440996887baf91a6aff1cccc1c903a64274"),
    ("mobilenet0.5", "8e9d539cc66aa5efa71c4b6af983b936ab8701c3"),
    ("mobilenet0.75", "529b2c7f4934e6cb851155b22c96c9ab0a7c4dc2"),
    ("mobilenet1.0", "6b8c5106c730e8750bcd82ceb75220a3351157cd"),
    ("mobilenetv2_0.25", "ae8f9392789b04822cbb1d98c27283fc5f8aa0a7"),
    ("mobilenetv2_0.5", "aabd26cd335379fcb72ae6c8fac45a70eab11785"),
    ("mobilenetv2_0.75", "e2be7b72a79fe4a750d1dd415afedf01c3ea818d"),
    ("mobilenetv2_1.0", "36da4ff1867abccd32b29592d79fc753bca5a215"),
    ("resnet101_v1", "d988c13d6159779e907140a638c56f229634cb02"),
    ("resnet101_v2", "18e93e4f48947e002547f50eabbcc9c83e516aa6"),
    ("resnet152_v1", "671c637a14387ab9e2654eafd0d493d86b1c8579"),
    ("resnet152_v2", "f2695542de38cf7e71ed58f02893d82bb409415e"),
    ("resnet18_v1", "a0666292f0a30ff61f857b0b66efc0228eb6a54b"),
    ("resnet18_v2", "a81db45fd7b7a2d12ab97cd88ef0a5ac48b8f657"),
    ("resnet34_v1", "48216ba99a8b1005d75c0f3a0c422301a0473233"),
    ("resnet34_v2", "9d6b80bbc35169de6b6edecffdd6047c56fdd322"),
    ("resnet50_v1", "0aee57f96768c0a2d5b23a6ec91eb08dfb0a45ce"),
    ("resnet50_v1b", "0ecdba34691be172036ddf244ff1b2eade75ffde"),
    ("resnet50_v2", "ecdde35339c1aadbec4f547857078e734a76fb49"),
    ("squeezenet1.0", "264ba4970a0cc87a4f15c96e25246a1307caf523"),
    ("squeezenet1.1", "33ba0f93753c83d86e1eb397f38a667eaf2e9376"),
    ("vgg11", "dd221b160977f36a53f464cb54648d227c707a05"),
    ("vgg11_bn", "ee79a8098a91fbe05b7a973fed2017a6117723a8"),
    ("vgg13", "6bc5de58a05a5e2e7f493e2d75a580d83efde38c"),
    ("vgg13_bn", "7d97a06c3c7a1aecc88b6e7385c2b373a249e95e"),
    ("vgg16", "e660d4569ccb679ec68f1fd3cce07a387252a90a"),
    ("vgg16_bn", "7f01cf050d357127a73826045c245041b0df7363"),
    ("vgg19", "ad2f660d101905472b83590b59708b71ea22b2e5"),
    ("vgg19_bn", "f360b758e856f1074a85abd5fd873ed1d98297c3"),
];

/// Downloads a network's weights into MXNet's model `folder`, under the name that Gluon gives them there.
pub(crate) fn fetch_from_repository(network: &str, folder: &Path, progress: Progress) -> Result<PathBuf> {
    let sum = SUMS.iter().find(|(name, _)| *name == network).map(|(_, sum)| sum);
    let sum = sum.ok_or_else(|| Error::Invalid(format!("MXNet has published no weights for {network}")))?;
    let mirror = std::env::var("MXNET_GLUON_REPO").ok().filter(|address| !address.trim().is_empty());
    fetch(mirror.as_deref().unwrap_or(ADDRESS), network, sum, folder, progress)
}

fn fetch(address: &str, network: &str, sum: &str, folder: &Path, progress: Progress) -> Result<PathBuf> {
    let (stem, address) = (format!("{network}-{sum:.8}"), address.trim().trim_end_matches('/'));
    let (url, name) = (format!("{address}/gluon/models/{stem}.zip"), format!("{stem}.params"));
    let mut download = || -> Result<(), Box<dyn std::error::Error>> {
        fs::create_dir_all(folder)?;
        let mut archive = tempfile::tempfile_in(folder)?;
        Hub::fetch_elsewhere(&url, &mut archive, progress)?;
        let (mut archive, mut staged) = (zip::ZipArchive::new(archive)?, Staged::create(folder.join(&name))?);
        let mut summed = Summed(&mut staged, Sha1::new());
        io::copy(&mut archive.by_name(&name)?.take(LARGEST_UNPINNED), &mut summed)?;
        match hexadecimal(&summed.1.finalize()) {
            found if found == sum => Ok(staged.commit()?),
            found => Err(format!("its weights' SHA-1 is {found}, not the published {sum}").into()),
        }
    };
    download().map_err(|reason| Error::Invalid(format!("cannot download {url}: {reason}")))?;
    Ok(folder.join(name))
}

struct Summed<W>(W, Sha1);

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Cursor};
    use std::net::TcpListener;

    use super::*;

    /// Serves one archive once, and fetches the weights that have the sum of "abc".
    fn served(member: &str, content: &[u8]) -> (Result<PathBuf>, String, tempfile::TempDir) {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        archive.start_file(member, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
        let (body, listener) = (archive.finish().unwrap().into_inner(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (address, folder) = (format!("http://{}/", listener.local_addr().unwrap()), tempfile::tempdir().unwrap());
        let server = std::thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = Vec::from_iter(lines).swap_remove(0);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
            request
        });
        let sum = "a9993e364706816aba3e25717850c26c9cd0d89d";
        (fetch(&address, "vgg11", sum, folder.path(), &mut |_, _| ()), server.join().unwrap(), folder)
    }

    #[test]
    fn weights_come_from_gluons_address_and_get_gluons_name() {
        let (path, request, folder) = served("vgg11-a9993e36.params", b"abc");
        assert_eq!(request, "GET /gluon/models/vgg11-a9993e36.zip HTTP/1.1");
        assert_eq!(crate::folders::weights_in(folder.path(), "vgg11"), Some(path.unwrap()));
        assert_eq!(fs::read(folder.path().join("vgg11-a9993e36.params")).unwrap(), b"abc");
    }

    #[test]
    fn other_weights_leave_nothing_behind() {
        for (member, content, reason) in [("vgg11-a9993e36.params", b"abd", "SHA-1"), ("other", b"abc", "not found")] {
            let (path, _, folder) = served(member, content);
            let error = path.unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }

    #[test]
    fn every_network_has_a_sum() {
        assert!(crate::NAMES.iter().all(|network| SUMS.iter().any(|(name, _)| name == network)));
    }
}
