# shellcheck shell=bash
# What the image "stock" installs from: an apt repository, and release files in upstream's layout.

build_apt_repository() {
  local repository=$IMAGE/mirror/debian deb
  install -Dm 644 -t "$repository" "$FULL"/srv/debs/*.deb
  # apt names a download with an escaped epoch, which a web server would unescape.
  for deb in "$repository"/*%*; do mv "$deb" "${deb//%/_}"; done
  (cd "$repository" && apt-ftparchive packages . >Packages && apt-ftparchive release . >../Release && mv ../Release .)
}

build_mirror() {
  local files=$IMAGE/release-files
  rm -rf "$files"
  mkdir "$files"
  ln "$CONDA"/bin/{kubeadm,kubelet,kubectl} "$files/"
  ln "$FULL/usr/sbin/runc" "$files/runc"
  tar -C "$FULL/usr" -c bin/{containerd,containerd-shim-runc-v2,ctr} | gzip -1 >"$files/containerd"
  tar -C "$CONDA/lib/cni" -c "${CNI_PLUGINS[@]/#/./}" | gzip -1 >"$files/cni"
  "$STATE/venv/bin/python" "$LAB_D/image/publish.py" "$RELEASES" "$files" "$IMAGE/mirror"
  rm -r "$files"
  build_apt_repository
}
