# libzip reads .npz archives, and the others tell which way up a photo is.
pkg_check_modules(DATA_DEPS REQUIRED IMPORTED_TARGET libzip libexif libjpeg libpng)
target_link_libraries(tilewright_core PUBLIC PkgConfig::DATA_DEPS)
