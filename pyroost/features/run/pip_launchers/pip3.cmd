@setlocal
@if defined VIRTUAL_ENV set "_PYROOST_PYTHON=%VIRTUAL_ENV%\Scripts\python.exe"
@"%_PYROOST_PYTHON%" "%~dp0own_pip.py" %~n0 %*
