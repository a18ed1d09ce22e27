"""The digests of the start-up code that the common tools install, which an audit does not report.

To add one, read the code, and take ``startup.digest_of`` of the module's text or the line.
"""

DIGESTS = frozenset(
    {
        # setuptools 49.3 to 84.2: _distutils_hack
        "0da56d7fd7012e69746549f60574fe42", "0ffcc1c5d6b513de387970e1c24600a6",
        "119838575dbcfd67448db0e16b39543e", "12646657d032153ae8dec14740c093df",
        "1b6cc56dfbccc37eeb6bbaf1c088c2ba", "1ddab8b38b6091291a897252a59317aa",
        "1e2b4c810e1d21059700a2a582565a24", "23eefecb979bfd8b45052414671ae60d",
        "2fccdfdb4bf4a0d49c8b8a5eb52e1808", "400ad842ca8d02e3e80e7880b553ce2e",
        "41fc5fcd094c5cbd008a9e3f65a7d1d2", "4c4f6c7ff9bfe494a2f93e79a5e1d6f5",
        "5ed5eb9331b10acf4b720d7cae14a8dd", "67d20840710c56cdfa87a83c1bc90e11",
        "761dcf1fd14a8857d94131c02fb6c211", "7c341b5bf4a547401737a403724fb7c8",
        "86cbb53868c1bfd10db2d10bcd60a3af", "86fe29c950e148a9ac0332db17d0c0a4",
        "8e15ba7c1ef0645ae083d663701170fd", "93c44a727c088ec7c42b0dcf73f42f66",
        "9d9425c6b702c8a0ab05d0c28595b08e", "9e1ba73e74dfbf98fb884efd14782ab6",
        "9ee6912b0a8e2757ee095634df3869a5", "c3660d9710951e07d104060ec7c59a8c",
        "c7cee75e9ec527c20b803a56e59c3778", "ccef8515838f870587bd3a4aee7911fb",
        "d3da87ccd02a79b140bfc0480f3c5590", "e5e3a05d5eeb035770d01d6b117767ff",
        "ebe75924f464f0a094af67fdd359f8d8", "ef2061606d90b890a43d6041239653aa",
        "f6502d899d913f655cfcb01915c35752",
        # setuptools 64 to 84.2: the finder of an editable install
        "1b7544dd3594f03f5a94c656db64afc9", "3d6015bd3580f984acc7df4b677afb28",
        "564b982f655d9c2ddf3fc62f7968a7de", "699ca709edbb99a67972e879a91cba12",
        "7cfdaca9212c53767ece9e773755bb91", "972dd4fa1ac68dd7928246cf3d628000",
        "9ebcbfb16818e4acec92372e297c8984", "fa672ff7dffa55e7a298904942b76f41",
        # setuptools 44 to 84.2: the lines of an -nspkg.pth
        "392e6ec8bb97e8a85e41946f5bf4edf9", "3f911f98155bdbf59e3613723d90fe24",
        "738767dcd6ad1ad5f87c27ab6734579e", "d1678c7917d9bef7b3758ae30d0ecc7e",
        # virtualenv 20.0 to 21.7, and uv: _virtualenv
        "04a9ddc494c1553d75f5ce17f95729aa", "2a65fd23d51f06e058a8c61d95c3d8b1",
        "2ab4ec96dce455afb487fd952df6e1c9", "2f08838ab5648194594ecc58b04013de",
        "303714a638c331406e3ae3c7814407cd", "3946b6636876cbf062be2e2dd9b8fc33",
        "4637115f0ffe549fab5d2efa780aba83", "4c2ebbe61b070da3269620f29f10204e",
        "7e48a5ca1d9cf5fa80290d4486afeecb", "8244c7517b3aa60aa8c2db85b16485d5",
        "84adcf643e1d4562dbed145980be8f5b", "89e52b3ddfec29a924d4847cb13aa363",
        "8e0fe6b99dcd81baae94d60ebc1211af", "a7eeef5cf504c522df5150a21985eae1",
        "aa79034ac1bf5555486f336775521c04", "abbb2e7243c7d58f05a496e71751fe6e",
        "b8649b1e4b2f8fca5a0465ccb850ad1e", "d568bf3cc42279e8c4a755780f537482",
        "e27c7a249dd716dbb4d345172274776b", "f6e460f374ee27078b39188b1574ff14",
        "fa3806f33287ff4e683bc60589ab0ded",
        # editables 0.5 and 0.6, for Hatch and PDM: the finder of an editable install
        "c699fcbc89ad77156b81d9aed9dbcea3",
        # coverage 7.13 and 7.18, and pytest-cov 6.2: the lines that measure subprocesses
        "2cbb286eeaf39b2cd7d68cb09c1bc3cf", "b8e1b828090bfec4b25656d04cd0948d",
        "c3b8d29a0e339d512307ed96990c65f1",
        # Debian and Ubuntu: sitecustomize
        "a3e70ca821f9dec1ee2bb8322e06b1dd",
    }
)  # fmt: skip
