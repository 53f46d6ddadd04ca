#include "base/python.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* In a checkout the package is not installed, but lies beside the build folder. */
static const char starter[] =
    "import os, runpy, sys\n"
    "build, module = os.path.dirname(sys.argv.pop(1)), sys.argv.pop(1)\n"
    "sys.path = [folder for folder in sys.path if folder]\n"
    "checkout = os.path.join(build, '..', 'python')\n"
    "if os.path.exists(os.path.join(checkout, 'tilewright', '_paths.py')):\n"
    "    sys.path.insert(0, checkout)\n"
    "    folders = filter(None, [checkout, os.getenv('PYTHONPATH')])\n"
    "    os.environ.update(TILEWRIGHT_BUILD=build, PYTHONPATH=os.pathsep.join(folders))\n"
    "try:\n"
    "    runpy.run_module(module, run_name='__main__', alter_sys=True)\n"
    "except ModuleNotFoundError as error:\n"
    "    print(f'{sys.executable} lacks the package {error.name}: install tilewright there with '\n"
    "          'pip, or name another Python in TILEWRIGHT_PYTHON', file=sys.stderr)\n"
    "    sys.exit(2)\n";

/* The command or the shared library that this code is part of. */
static const char *own_file(tw_arena *arena)
{
    Dl_info symbol;
    struct link_map *object;
    bool is_library =
        dladdr1(starter, &symbol, (void **)&object, RTLD_DL_LINKMAP) && *object->l_name;
    char *path = TW_NEW(arena, char, PATH_MAX);
    return realpath(is_library ? object->l_name : "/proc/self/exe", path) ? path : "/";
}

const char **tw_python_words(tw_arena *arena, const char *module, const char *const *arguments)
{
    const char *python = getenv("TILEWRIGHT_PYTHON");
    const char *first[] = {python && *python ? python : "python3", "-c", starter, own_file(arena),
                           module};
    size_t first_count = sizeof first / sizeof *first, count = 0;
    while (arguments[count])
        count++;
    const char **words = TW_NEW(arena, const char *, first_count + count + 1);
    memcpy(words, first, sizeof first);
    memcpy(words + first_count, arguments, count * sizeof *arguments);
    return words;
}
