package capi

import (
	"os"
	"path/filepath"

	"github.com/hcasim/hcasim"
)

// InstallHeaders writes hcasimdv.h and its pkg-config file under prefix, and
// returns the folder to put on PKG_CONFIG_PATH. The tree can be moved afterwards.
func InstallHeaders(prefix string) (string, error) {
	const packages = "lib/pkgconfig"
	for source, folder := range map[string]string{"infiniband/hcasimdv.h": "include/infiniband", "hcasimdv.pc": packages} {
		data, err := hcasim.LibrarySources.ReadFile("capi/verbs/" + source)
		if err != nil {
			return "", err
		}
		if err := os.MkdirAll(filepath.Join(prefix, folder), 0o755); err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(prefix, folder, filepath.Base(source)), data, 0o644); err != nil {
			return "", err
		}
	}
	return filepath.Abs(filepath.Join(prefix, packages))
}
