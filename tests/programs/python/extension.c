/* An extension module that forgets to release a small object. */
#include <Python.h>

static PyObject *measure_name(PyObject *module, PyObject *text)
{
    (void)module;
    PyObject *encoded = PyBytes_FromString(PyUnicode_AsUTF8(text)); /* leak */
    return encoded ? PyLong_FromSsize_t(PyBytes_GET_SIZE(encoded)) : NULL;
}

static PyMethodDef methods[] = {{"measure", measure_name, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "extension",
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit_extension(void)
{
    return PyModule_Create(&definition);
}
